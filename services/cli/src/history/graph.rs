//! Draws the lines between commits, which come children first.

use tarn_history::Hash;

/// For each column, the commit that its line leads to.
#[derive(Default)]
pub(super) struct Graph {
    lanes: Vec<Option<Hash>>,
}

/// What stands to the left of a commit, and the rows above and below it where lines join and part.
pub(super) struct GraphLines {
    pub(super) above: Option<String>,
    pub(super) own: String,
    pub(super) below: Option<String>,
}

impl Graph {
    pub(super) fn add(&mut self, hash: Hash, parents: &[Hash]) -> GraphLines {
        let leading = Vec::from_iter((0..self.lanes.len()).filter(|lane| self.lanes[*lane] == Some(hash)));
        let lane = leading.first().copied().unwrap_or_else(|| self.free_lane(0));
        let joining = leading.get(1..).unwrap_or_default();
        let above = self.connect(lane, joining, ['┴', '╯']);
        joining.iter().for_each(|other| self.lanes[*other] = None);

        self.lanes[lane] = parents.first().copied();
        let marks = self.lanes.iter().enumerate().map(|(other, next)| match next {
            _ if other == lane => "* ",
            Some(_) => "│ ",
            None => "  ",
        });
        let own = String::from_iter(marks).trim_end().to_owned();

        let mut parting = Vec::new();
        for parent in parents.iter().skip(1) {
            let other = self.free_lane(lane + 1);
            self.lanes[other] = Some(*parent);
            parting.push(other);
        }
        GraphLines { above, own, below: self.connect(lane, &parting, ['┬', '╮']) }
    }

    fn free_lane(&mut self, from: usize) -> usize {
        (from..self.lanes.len()).find(|lane| self.lanes[*lane].is_none()).unwrap_or_else(|| {
            self.lanes.push(None);
            self.lanes.len() - 1
        })
    }

    /// A line from `lane` to the `others` on its right. The line passes behind those in between.
    fn connect(&self, lane: usize, others: &[usize], [middle, corner]: [char; 2]) -> Option<String> {
        let (last, mut row) = (*others.last()?, String::new());
        for (other, next) in self.lanes.iter().enumerate() {
            let filler = if (lane..last).contains(&other) { '─' } else { ' ' };
            row.push(match next {
                _ if other == lane => '├',
                _ if other == last => corner,
                _ if others.contains(&other) => middle,
                Some(_) => '│',
                None => filler,
            });
            row.push(filler);
        }
        Some(row.trim_end().to_owned())
    }
}
