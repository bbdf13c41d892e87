//! Makes the tables `shop.sales` and `shop.refunds`, changes them on a branch, and merges that into `main`.
//!
//! `tour ADDRESS`

mod lake;

use std::process::ExitCode;
use std::sync::Arc;

use tarn_client::arrow::array::{ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray};
use tarn_client::arrow::datatypes::{DataType, Field};
use tarn_client::arrow::util::pretty::print_batches;
use tarn_client::{Client, SortKey, Transform, col};

#[tokio::main]
async fn main() -> ExitCode {
    lake::run("tour ADDRESS", async |client, _| tour(client).await).await
}

async fn tour(client: Client) -> lake::Outcome {
    let main = client.catalog("main");
    main.create_namespace("shop").await?;
    let rows = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef),
        ("item", Arc::new(StringArray::from(vec!["kettle", "teapot", "mug"]))),
        ("cents", Arc::new(Int32Array::from(vec![3490, 1900, 650]))),
    ])?;
    let sales = main.create_table("shop.sales", &rows.schema());
    let sales = sales.partition_by(Transform::Bucket(2).of("id")).sort_by([SortKey::ascending("id")]).commit().await?;
    sales.append().rows(rows).commit().await?;

    // On a branch, a refund leaves one table and enters another in a single commit.
    client.create_branch("refunds", "main").await?;
    let transaction = client.catalog("refunds").begin().await?;
    let sold = transaction.catalog().load_table("shop.sales").await?;
    let mut returned = sold.scan().filter(col("item").eq("teapot")).select(["id", "cents"]).stream().await?;
    let refunds = transaction.catalog().create_table("shop.refunds", &returned.schema()).commit().await?;
    let mut write = refunds.append();
    while let Some(batch) = returned.next_batch().await? {
        write.write(&batch).await?;
    }
    write.commit().await?;
    sold.delete(col("item").eq("teapot")).commit().await?;
    transaction.commit().await?;

    // Meanwhile `main` gets a column and a row. A batch may have its columns in any order.
    sales.alter().add_column(Field::new("gift", DataType::Boolean, true)).commit().await?;
    let rows = RecordBatch::try_from_iter([
        ("gift", Arc::new(BooleanArray::from(vec![true])) as ArrayRef),
        ("cents", Arc::new(Int32Array::from(vec![1200]))),
        ("item", Arc::new(StringArray::from(vec!["tray"]))),
        ("id", Arc::new(Int64Array::from(vec![4]))),
    ])?;
    sales.append().rows(rows).commit().await?;

    let merge = client.merge("refunds", "main");
    for step in merge.dry_run().await? {
        println!("{}: {:?}, +{} -{}", step.name, step.action, step.rows_added, step.rows_deleted);
    }
    merge.commit().await?;
    Ok(print_batches(&sales.scan().filter(col("cents").gt(1000)).collect().await?)?)
}
