//! The rule by which rows merge, against the same rule on bits.

proptest::proptest! {
    #[test]
    fn rows_merge_as_the_formula_says(sets in proptest::prelude::any::<[u8; 3]>()) {
        let rows = |bits: u8| tarn_table::RowSet::from_iter((0..8).filter(|bit| bits >> bit & 1 == 1).map(|bit| (bit / 4, [bit].into())));
        let [base, source, target] = sets;
        let merged = tarn_merge::merge_rows(&rows(base), &rows(source), &rows(target));
        assert_eq!(merged, rows((base & source & target) | (source & !base) | (target & !base)));
    }
}
