//! Deletion vectors. The input is what lies between a blob's length and its checksum, so that both can be right.

use tarn_format::{DataFile, Positions, decode_deletion_vector, encode_deletion_vectors};

pub(crate) fn check(body: &[u8]) -> bool {
    let _ = decode_deletion_vector(body);
    let blob = [&(body.len() as u32).to_be_bytes(), body, &crc32fast::hash(body).to_be_bytes()].concat();
    let Ok(positions) = decode_deletion_vector(&blob) else { return false };
    // A scan merges the positions with its rows, and so relies on their order.
    assert!(positions.iter().take(100_000).is_sorted_by(|a, b| a < b));
    assert_eq!(decode_deletion_vector(&blob_of(&positions)).unwrap(), positions);
    true
}

fn blob_of(positions: &Positions) -> Vec<u8> {
    let (file, vectors) = encode_deletion_vectors("/a.puffin", &[(&DataFile::default(), positions.clone())]).unwrap();
    let (offset, length) = (vectors[0].content_offset.unwrap(), vectors[0].content_size_bytes.unwrap());
    file[offset as usize..][..length as usize].to_vec()
}

/// An array, a bitmap and a run.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut run = Positions::from_iter(10..70_000);
    run.optimize();
    let sets = [Positions::from([0, 9, 70_000, 1 << 32]), (0..10_000).step_by(2).collect(), run];
    sets.iter().map(blob_of).map(|blob| blob[4..blob.len() - 4].to_vec()).collect()
}
