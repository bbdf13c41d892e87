use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, DictionaryArray, Float32Array, Float64Array, Int8Array, Int32Array, ListBuilder,
    RecordBatch, StringArray, StringViewArray, StringViewBuilder, TimestampMicrosecondArray, TimestampMillisecondArray,
};
use arrow::datatypes::{DataType, Int32Type};
use parquet::arrow::ArrowWriter;
use tarn_import::{Import, Options, Progress};

use crate::{assert_has, file, import, read, refusal, table};

fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn sample() -> Vec<u8> {
    parquet(vec![
        ("Order Id", Arc::new(Int32Array::from(vec![1, 2]))),
        ("code", Arc::new(StringArray::from(vec!["007", "NA"]))),
        ("price", Arc::new(Float64Array::from(vec![1.0, 2.25]))),
    ])
}

#[test]
fn names_and_types_are_kept() {
    let read = read(sample());
    assert_eq!(read.columns, "Order Id INT, code STRING, price DOUBLE");
    assert_eq!(read.rows, ["1|007|1.0", "2|NA|2.25"]);
    assert_has(&refusal(&sample()[..100]), &["cannot read it as Parquet"]);
}

#[test]
fn views_are_read_as_plain_text_and_bytes() {
    let (long, mut tags) = ("more than the twelve bytes in a view", ListBuilder::new(StringViewBuilder::new()));
    tags.append_value([Some(long), None]);
    let content = parquet(vec![
        ("text", Arc::new(StringViewArray::from(vec![long]))),
        ("bytes", Arc::new(BinaryViewArray::from(vec![&[0xff_u8][..]]))),
        ("tags", Arc::new(tags.finish())),
    ]);
    assert_eq!(read(&content).rows, [format!("{long}|ff|[{long}, ∅]")]);
    let import = Import::plan(vec![file("f", content)], Options::default(), None, &Progress::default()).unwrap();
    let kinds = Vec::from_iter(import.schema().fields().iter().map(|field| field.data_type().clone()));
    assert_eq!(kinds, [DataType::Utf8, DataType::Binary, DataType::new_list(DataType::Utf8, true)]);
}

#[test]
fn a_table_takes_only_values_that_fit() {
    let into = |code, price| {
        let table = table(&[("order_id", "bigint"), ("code", code), ("price", price)]);
        import(vec![file("f", sample())], Options::default(), Some(&table))
    };
    assert_eq!(into("string", "decimal(5,2)").unwrap().rows, ["1|007|1.00", "2|NA|2.25"]);
    assert_has(&into("string", "decimal(5,1)").unwrap_err(), &["column price", "\"2.25\" in row 2"]);
    assert_has(&into("string", "int").unwrap_err(), &["column price", "row 2"]);
    assert_has(&into("int", "double").unwrap_err(), &["column code", "\"NA\" in row 2"]);
}

#[test]
fn files_may_differ_in_columns_but_not_in_types() {
    let both = |other| import(vec![file("a", sample()), file("b", parquet(other))], Options::default(), None);
    assert_eq!(both(vec![("PRICE", Arc::new(Float64Array::from(vec![3.0])))]).unwrap().rows[2], "∅|∅|3.0");
    assert_has(
        &both(vec![("price", Arc::new(Int32Array::from(vec![3])))]).unwrap_err(),
        &["b, column price", "--type"],
    );
}

#[test]
fn a_later_file_keeps_what_the_types_of_the_first_cannot_hold() {
    let first = parquet(vec![
        ("at", Arc::new(TimestampMillisecondArray::from(vec![1]))),
        ("n", Arc::new(Int8Array::from(vec![1]))),
    ]);
    let second = parquet(vec![
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![1]))),
        ("n", Arc::new(Int32Array::from(vec![300]))),
    ]);
    let read = import(vec![file("a", first), file("b", second)], Options::default(), None).unwrap();
    assert_eq!(read.rows, ["1970-01-01T00:00:00.001|1", "1970-01-01T00:00:00.000001|300"]);
}

#[test]
fn a_type_for_one_column_settles_no_other() {
    let narrow = parquet(vec![("price", Arc::new(Float32Array::from(vec![3.0])))]);
    let typed = |column: &str| {
        let options = Options { types: vec![(column.to_owned(), DataType::Float64)], ..Options::default() };
        import(vec![file("a", &narrow), file("b", sample())], options, None)
    };
    assert_has(&typed("order_id").unwrap_err(), &["b, column price", "--type"]);
    assert_eq!(typed("price").unwrap().rows[2], "2.25|2|NA");
}

#[test]
fn text_and_dictionaries_are_not_rounded_into_a_table() {
    let floats = DictionaryArray::new(Int32Array::from(vec![0, 1]), Arc::new(Float64Array::from(vec![1.5, 1.239])));
    let columns: [ArrayRef; 3] = [
        Arc::new(StringArray::from(vec!["1.5", "1.239"])),
        Arc::new(DictionaryArray::<Int32Type>::from_iter(["1.5", "1.239"])),
        Arc::new(floats),
    ];
    for column in columns {
        let content = parquet(vec![("price", column)]);
        let into = |kind| import(vec![file("f", &content)], Options::default(), Some(&table(&[("price", kind)])));
        assert_eq!(into("decimal(5,3)").unwrap().rows, ["1.500", "1.239"]);
        assert_has(&into("decimal(5,2)").unwrap_err(), &["\"1.239\" in row 2"]);
    }
}
