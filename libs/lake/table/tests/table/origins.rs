//! Origins through any number of compactions, against a list of each row's first place.

use proptest::prelude::*;
use tarn_format::{DataFile, Positions};
use tarn_parquet::RowNumbers;
use tarn_table::{FileKey, RowSet, Table, file_key};

use crate::{file, new_table};

/// A file, and the first place of the row at each position.
type Model = (DataFile, Vec<(FileKey, u64)>);

/// For each row of the inputs: whether it is dropped, which of two outputs takes it, and its sort key.
type Round = (bool, Vec<(bool, bool, u8)>);

async fn compact(table: &Table, inputs: &[Model], (sorts, fates): &Round, name: usize) -> Vec<Model> {
    let mut outputs = Vec::new();
    for second in [false, true] {
        let rows = (0..).zip(inputs.iter().flat_map(|(_, rows)| rows)).zip(fates);
        let mut rows: Vec<_> = rows.filter(|(_, fate)| !fate.0 && fate.1 == second).collect();
        rows.sort_by_key(|(_, fate)| fate.2 * u8::from(*sorts));
        let numbers = rows.iter().map(|((number, _), _)| *number);
        let numbers = if *sorts { RowNumbers::Mixed(numbers.collect()) } else { RowNumbers::Rising(numbers.collect()) };
        let path = format!("{}/data/{name}-{second}-sorted.parquet", table.metadata().location());
        let output = DataFile { path, record_count: rows.len() as i64, ..DataFile::default() };
        table.record_origins(&output, numbers, &Vec::from_iter(inputs.iter().map(|(file, _)| file))).await.unwrap();
        outputs.push((output, rows.into_iter().map(|((_, row), _)| *row).collect()));
    }
    outputs
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn each_position_leads_to_its_row_and_back(
        rounds in prop::collection::vec(
            (any::<bool>(), prop::collection::vec((prop::bool::weighted(0.15), any::<bool>(), any::<u8>()), 60)),
            1..5,
        ),
        chosen in any::<u64>(),
    ) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(check(&rounds, chosen));
    }
}

async fn check(rounds: &[Round], chosen: u64) {
    let (_folder, table) = new_table();
    let original = |id| {
        let file = DataFile { record_count: 20, ..file(&table, id) };
        (file.clone(), (0..20).map(|position| (file_key(&file.path), position)).collect())
    };
    let mut files: Vec<Model> = (0..3).map(original).collect();
    for (name, round) in rounds.iter().enumerate() {
        files = compact(&table, &files, round, name).await;
        for (file, rows) in &files {
            let positions: Positions = (0..rows.len() as u64).filter(|position| chosen >> position & 1 == 1).collect();
            let expected: RowSet =
                positions.iter().map(|at| rows[at as usize]).map(|(file, first)| (file, [first].into())).collect();
            let origins = table.origins(file).await.unwrap();
            assert_eq!((origins.rows_at(&positions), origins.positions_of(&expected)), (expected, positions));
        }
    }
}
