//! Each value and its message are written out here, so that a mistake made in both directions cannot cancel out.

use std::collections::BTreeMap;
use std::fmt::Debug;

use tarn_error::{ErrorKind, Result};
use tarn_format::{DataFile, Filter, TableRequirement, TableUpdate, Test};
use tarn_history::{Behavior, Behaviors, Resolution, Resolutions};
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::coordinator::v1::apply_request::Source as ProtoSource;
use tarn_proto::coordinator::v1::change::Action as ProtoAction;
use tarn_records::lake::v1 as lake;
use tarn_rpc::{MergeRequest, Source, decode_change, decode_resolutions, encode_change};
use tarn_table::{Intent, RowChange};
use tarn_writer::{Action, Change};

use crate::{branch, hash, key};

fn name(text: &str) -> lake::Name {
    lake::Name { parts: text.split('.').map(str::to_owned).collect() }
}

fn change_message(action: ProtoAction) -> proto::Change {
    proto::Change { name: Some(name("shop.Sales")), action: Some(action) }
}

/// Compares values of a type that has no `PartialEq`.
#[track_caller]
fn assert_same<T: Debug>(actual: T, expected: T) {
    assert_eq!(format!("{actual:?}"), format!("{expected:?}"));
}

#[track_caller]
fn assert_converts(action: Action, message: ProtoAction) {
    let (change, message) = (Change { key: key("shop.Sales"), action }, change_message(message));
    assert_eq!(encode_change(change.clone()).unwrap(), message);
    assert_same(decode_change(message).unwrap(), change);
}

#[track_caller]
fn assert_invalid<T: Debug>(decoded: Result<T>, cause: &str) {
    let error = decoded.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains(cause), "{error}");
}

fn update_message(requirements: &str, updates: &str, only_if_unchanged: bool) -> ProtoAction {
    let (requirements_json, updates_json) = (requirements.into(), updates.into());
    ProtoAction::UpdateTable(proto::UpdateTable { requirements_json, updates_json, only_if_unchanged })
}

#[test]
fn changes_to_names() {
    assert_converts(Action::DropNamespace, ProtoAction::DropNamespace(proto::DropNamespace {}));
    assert_converts(Action::DropTable, ProtoAction::DropTable(proto::DropTable {}));
    assert_converts(Action::DropView, ProtoAction::DropView(proto::DropView {}));
    assert_converts(Action::DropCheck, ProtoAction::DropCheck(proto::DropCheck {}));
    let to = lake::Name { parts: vec!["old.shop".to_owned(), "Verkäufe".to_owned()] };
    let renamed = tarn_history::Key::new(["old.shop", "Verkäufe"]).unwrap();
    assert_converts(Action::Rename(renamed), ProtoAction::Rename(proto::Rename { to: Some(to) }));
}

#[test]
fn an_empty_property_is_set_and_not_removed() {
    let edits = BTreeMap::from([("comment".to_owned(), Some(String::new())), ("owner".to_owned(), None)]);
    let message = proto::UpdateNamespace {
        updates: BTreeMap::from([("comment".to_owned(), String::new())]),
        removals: vec!["owner".to_owned()],
    };
    assert_converts(Action::UpdateNamespace(edits), ProtoAction::UpdateNamespace(message));
}

#[test]
fn updates_of_a_table_are_json_as_iceberg_rest_has_it() {
    let updates = || vec![TableUpdate::SetLocation { location: "s3://lake/sales".to_owned() }];
    let json = r#"[{"action":"set-location","location":"s3://lake/sales"}]"#;
    assert_converts(
        Action::UpdateTable(vec![TableRequirement::NotExist {}], updates()),
        update_message(r#"[{"type":"assert-create"}]"#, json, false),
    );
    assert_converts(Action::UpdateTable(Vec::new(), updates()), update_message("[]", json, false));
    assert_converts(Action::ReviseTable(updates()), update_message("[]", json, true));
}

#[test]
fn each_intent_and_flag_of_a_row_change_has_its_own_field() {
    for (intent, number) in
        [(Intent::Append, 1), (Intent::Delete, 2), (Intent::Update, 3), (Intent::Overwrite, 4), (Intent::Compaction, 5)]
    {
        let (imported, keeps_identities) = (intent == Intent::Append, intent == Intent::Update);
        let id = |path: &str, content_offset| tarn_format::FileId { path: path.to_owned(), content_offset };
        let removed = vec![id("s3://lake/a.parquet", None), id("s3://lake/b.puffin", Some(0))];
        let change = RowChange { intent, removed, imported, keeps_identities, ..RowChange::default() };
        let removed = vec![
            proto::FileId { path: "s3://lake/a.parquet".to_owned(), content_offset: None },
            proto::FileId { path: "s3://lake/b.puffin".to_owned(), content_offset: Some(0) },
        ];
        let message = proto::WriteRows { intent: number, removed, imported, keeps_identities, ..Default::default() };
        assert_converts(Action::WriteRows(change), ProtoAction::WriteRows(message));
    }
}

/// A filter that selects all rows must not arrive as no filter, which would make a change depend on no row.
#[test]
fn files_and_filters_arrive_as_they_were_sent() {
    let file =
        DataFile { path: "s3://lake/c.parquet".to_owned(), record_count: 3, size_bytes: 700, ..Default::default() };
    let some_rows = Filter::Field(1, Test::IsNull);
    for (read, overwritten) in [(Some(Filter::ALL), None), (None, Some(Filter::ALL)), (Some(some_rows), None)] {
        let rows =
            RowChange { intent: Intent::Overwrite, added: vec![file.clone()], read, overwritten, ..Default::default() };
        let change = Change { key: key("shop.sales"), action: Action::WriteRows(rows.clone()) };
        let message = encode_change(change.clone()).unwrap();
        let Some(ProtoAction::WriteRows(sent)) = &message.action else { panic!("{message:?}") };
        assert_eq!(
            (sent.read.is_some(), sent.overwritten.is_some()),
            (rows.read.is_some(), rows.overwritten.is_some())
        );
        assert_same(decode_change(message).unwrap(), change);
    }
}

#[test]
fn a_malformed_change_is_invalid_and_names_its_cause() {
    let decode = |action| decode_change(change_message(action));
    let rows = |intent| ProtoAction::WriteRows(proto::WriteRows { intent, ..Default::default() });
    assert_invalid(decode_change(proto::Change { name: Some(name("shop")), action: None }), "action");
    assert_invalid(decode_change(proto::Change { name: None, ..change_message(rows(1)) }), "name");
    assert_invalid(decode(rows(0)), "intent");
    assert_invalid(decode(rows(99)), "intent");
    assert_invalid(decode(ProtoAction::Rename(proto::Rename { to: None })), "name");
    assert_invalid(decode(ProtoAction::CreateCheck(proto::CreateCheck::default())), "query");
    assert_invalid(decode(ProtoAction::CreateTable(proto::CreateTable { metadata_json: b"{}".into() })), "JSON");
    assert_invalid(decode(ProtoAction::CreateView(proto::CreateView { metadata_json: b"{".into() })), "JSON");
    assert_invalid(decode(update_message("[]", r#"[{"action":"repaint"}]"#, false)), "repaint");
    assert_invalid(decode(update_message(r#"[{"type":"assert-create"}]"#, "[]", true)), "only_if_unchanged");
}

fn merge_message() -> proto::MergeRequest {
    let target =
        lake::Ref { name: "main".to_owned(), kind: lake::RefKind::Branch.into(), hash: "aa".repeat(32), epoch: 3 };
    proto::MergeRequest { target: Some(target), source: "01".repeat(32), ..Default::default() }
}

#[test]
fn a_merge_with_every_option() {
    let properties = BTreeMap::from([("job".to_owned(), "7".to_owned())]);
    let merge = MergeRequest {
        source: hash(1),
        source_name: "dev".to_owned(),
        target: branch("main"),
        message: "Publish".to_owned(),
        properties: properties.clone(),
        behaviors: Behaviors {
            default: Behavior::Strict,
            by_name: [(key("a"), Behavior::Normal), (key("b"), Behavior::Force), (key("c"), Behavior::Drop)].into(),
        },
        on_conflict: Resolutions {
            default: Resolution::TakeSource,
            by_name: BTreeMap::from([
                (key("a"), Resolution::Fail),
                (key("b"), Resolution::TakeTarget),
                (key("c"), Resolution::Combine),
                (key("d"), Resolution::CombineElseTakeSource),
                (key("e"), Resolution::CombineElseTakeTarget),
            ]),
        },
        skipped_checks: vec![key("shop.no_nulls")],
        dry_run: true,
    };
    let behavior = |table, behavior| proto::NamedBehavior { name: Some(name(table)), behavior };
    let resolution = |table, resolution| proto::NamedResolution { name: Some(name(table)), resolution };
    let tables =
        vec![resolution("a", 0), resolution("b", 2), resolution("c", 3), resolution("d", 4), resolution("e", 5)];
    let message = proto::MergeRequest {
        source_name: "dev".to_owned(),
        message: "Publish".to_owned(),
        properties,
        behavior: 2,
        behaviors: vec![behavior("a", 1), behavior("b", 3), behavior("c", 4)],
        on_conflict: Some(proto::OnConflict { resolution: 1, tables }),
        skipped_checks: vec![name("shop.no_nulls")],
        dry_run: true,
        ..merge_message()
    };
    assert_eq!(proto::MergeRequest::from(merge.clone()), message);
    assert_same(MergeRequest::try_from(message).unwrap(), merge);
}

#[test]
fn a_merge_that_sets_no_option_discards_nothing() {
    let merge = MergeRequest::try_from(merge_message()).unwrap();
    assert_eq!((merge.behaviors.default, merge.on_conflict.default), (Behavior::Normal, Resolution::Fail));
    assert!(!merge.dry_run && merge.skipped_checks.is_empty());
}

#[test]
fn an_option_of_a_later_version_is_refused_and_not_taken_for_the_default() {
    assert_invalid(MergeRequest::try_from(proto::MergeRequest { behavior: 99, ..merge_message() }), "behavior");
    assert_invalid(decode_resolutions(Some(proto::OnConflict { resolution: 99, tables: Vec::new() })), "resolution");
    assert_invalid(Source::try_from(None), "source");
}

#[test]
fn each_source_of_changes() {
    let (commit, hidden) = (|| "01".repeat(32), || "hidden".to_owned());
    let restore = proto::Restore { commit: commit(), name: Some(name("shop.sales")) };
    let batch = proto::Batch { name: hidden(), only_if_unchanged: true };
    for (source, message) in [
        (Source::CherryPick(hash(1)), ProtoSource::CherryPick(commit())),
        (Source::Revert(hash(1)), ProtoSource::Revert(commit())),
        (Source::Restore(hash(1), key("shop.sales")), ProtoSource::Restore(restore)),
        (Source::Transaction(hidden()), ProtoSource::Transaction(hidden())),
        (Source::Batch { name: hidden(), only_if_unchanged: true }, ProtoSource::Batch(batch)),
    ] {
        assert_eq!(ProtoSource::from(&source), message);
        assert_same(Source::try_from(Some(message)).unwrap(), source);
    }
}
