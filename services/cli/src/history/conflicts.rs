//! What `tarn merge` and `tarn revert` share: the flags that settle conflicting rows, and the report of a refusal.

use std::io::{self, Write};

use anyhow::anyhow;
use clap::ValueEnum;
use reedline::Color;
use tarn_error::{Detail, MergeConflict, MergeConflicts};
use tarn_history::{Key, Resolution};

use super::{Lake, parse_per_table};
use crate::client::{detail, literal};
use crate::output::{self, Format};
use crate::terminal::{count, escape, paint};

/// How many conflicting rows of each table are printed.
const SHOWN_CONFLICTS: u64 = 10;

#[derive(Clone, clap::Args)]
pub(super) struct Terms {
    /// For rows that both sides changed: source, target, combine (each column from the side that changed it),
    /// combine-else-source or combine-else-target. Repeat it for several tables
    #[arg(long, value_name = "[TABLE=]HOW", value_parser = parse_per_table::<OnConflict>)]
    on_conflict: Vec<(Option<Key>, OnConflict)>,

    /// The commit's message
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum OnConflict {
    #[value(alias = "take-source")]
    Source,
    #[value(alias = "take-target")]
    Target,
    Combine,
    CombineElseSource,
    CombineElseTarget,
}

impl Terms {
    /// The `ON CONFLICT` and `MESSAGE` clauses.
    pub(super) fn clauses(&self) -> String {
        let on_conflict = self.on_conflict.iter().map(|(table, how)| {
            let resolution = match how {
                OnConflict::Source => Resolution::TakeSource,
                OnConflict::Target => Resolution::TakeTarget,
                OnConflict::Combine => Resolution::Combine,
                OnConflict::CombineElseSource => Resolution::CombineElseTakeSource,
                OnConflict::CombineElseTarget => Resolution::CombineElseTakeTarget,
            };
            match table {
                Some(table) => format!("ON CONFLICT IN {table} {resolution}"),
                None => format!("ON CONFLICT {resolution}"),
            }
        });
        let message = self.message.iter().map(|message| format!("MESSAGE {}", literal(message)));
        Vec::from_iter(on_conflict.chain(message)).join(" ")
    }

    /// Whether the rule for this table is `combine`, the only rule that can leave rows unsettled.
    fn combines(&self, table: &str) -> bool {
        // A flag may leave out the table's namespace.
        let is_named = |key: &Key| format!(".{table}").to_lowercase().ends_with(&format!(".{key}").to_lowercase());
        let own = self.on_conflict.iter().find(|(key, _)| key.as_ref().is_some_and(is_named));
        let rule = own.or_else(|| self.on_conflict.iter().find(|(key, _)| key.is_none()));
        rule.is_some_and(|(_, how)| *how == OnConflict::Combine)
    }
}

/// A merge or a revert that may be refused, in the words of its command.
pub(super) struct Attempt {
    /// The first line of the report, such as `dev conflicts with main, so nothing was merged`.
    pub(super) heading: String,
    /// What follows the table's name in a call of `merge_conflicts`.
    pub(super) sides: String,
    /// What the source and the target are called.
    pub(super) source: String,
    pub(super) target: String,
    pub(super) terms: Terms,
}

impl Lake {
    /// Prints the conflicting rows, and returns an error with one line for each conflict and the ways out.
    /// `other_remedy` takes the name of an object whose conflict is not about rows.
    pub(super) async fn refusal(
        &mut self,
        error: anyhow::Error,
        attempt: &Attempt,
        other_remedy: impl Fn(&str) -> String,
    ) -> anyhow::Error {
        let Some(Detail::MergeConflicts(MergeConflicts { listed, omitted })) = detail(&error) else { return error };
        let Attempt { heading, source, target, .. } = attempt;
        let mut lines =
            String::from_iter(listed.iter().map(|MergeConflict { name, cause, .. }| format!("\n  {name}: {cause}")));
        lines.extend((*omitted > 0).then(|| format!("\n  and {omitted} more")));
        if let Some(check) = listed.iter().find(|conflict| conflict.is_check) {
            return anyhow!(
                "{target} would fail a check after this merge, so nothing was merged{lines}\n\
                 Mend {source} or the check and merge again, or pass over a check with --skip-check {}",
                check.name
            );
        }
        let (mut has_rows, mut has_uncombined_rows, mut without_rows) = (false, false, None);
        for MergeConflict { name, .. } in listed {
            // A conflict about a view or a table's definition has no rows to list, and its cause says all.
            let conflicts = format!("merge_conflicts({}, {})", literal(name), attempt.sides);
            match self.count_conflicts(&conflicts).await {
                Ok(0) | Err(_) => without_rows = without_rows.or(Some(name)),
                // `merge_conflicts` would also list the rows that can be combined. The cause shows only the others.
                Ok(_) if attempt.terms.combines(name) => has_uncombined_rows = true,
                Ok(total) => has_rows |= self.print_conflicts(name, &conflicts, total).await.is_ok(),
            }
        }
        if has_uncombined_rows {
            lines += &format!(
                "\nTo combine the rows that can be combined, and settle the rest:\n  \
                 --on-conflict combine-else-source  takes what both sides changed from {source}\n  \
                 --on-conflict combine-else-target  keeps what both sides changed as on {target}"
            );
        }
        if has_rows {
            lines += &format!(
                "\nTo settle those rows, and bring all others as usual:\n  \
                 --on-conflict source   takes them from {source}\n  \
                 --on-conflict target   keeps them as on {target}\n  \
                 --on-conflict combine  takes each column from the side that changed it"
            );
        }
        lines.extend(without_rows.map(|name| format!("\n{}", other_remedy(name))));
        anyhow!("{heading}{lines}")
    }

    /// `conflicts` is a call of `merge_conflicts`.
    async fn count_conflicts(&mut self, conflicts: &str) -> anyhow::Result<u64> {
        let counted = self.sql.texts(&format!("SELECT count(DISTINCT _conflict) FROM {conflicts}")).await?;
        Ok(counted.concat().concat().parse()?)
    }

    async fn print_conflicts(&mut self, table: &str, conflicts: &str, total: u64) -> anyhow::Result<()> {
        let rows = format!("SELECT * FROM {conflicts} WHERE _conflict <= {SHOWN_CONFLICTS} ORDER BY _conflict, _side");
        let answer = self.sql.run(&rows).await?;
        writeln!(
            io::stdout(),
            "{}",
            paint(Color::Red, escape(&format!("{table}: {}", count(total, "conflicting row"))))
        )?;
        output::print(answer, Format::Table, usize::MAX).await?;
        if total > SHOWN_CONFLICTS {
            writeln!(io::stdout(), "and {}", count(total - SHOWN_CONFLICTS, "other row"))?;
        }
        Ok(())
    }
}
