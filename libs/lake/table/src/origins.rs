//! Where the rows of a data file were first written. A compacted file has that in a sidecar, and so deletes
//! follow their rows through any number of compactions.

use std::sync::Arc;

use prost::Message;
use tarn_error::Result;
use tarn_format::{DataFile, Positions};
use tarn_parquet::{Packing, RowNumbers, all_positions};
use tarn_records::storage::v1 as stored;

use crate::{FileKey, RowSet, Table, encode_positions, file_key};

/// The first place of each row of one file.
#[derive(Debug, Default)]
pub struct Origins {
    /// All rows, one file's after another's. A row's number is its place among them.
    segments: Vec<(FileKey, Positions)>,
    /// The number of the row at each position. Empty if they are equal.
    order: Vec<u32>,
}

/// The path of the sidecar of the file at `path`, if that has the name of a compacted one.
pub fn sidecar(path: &str) -> Option<String> {
    Packing::of(path).map(|_| format!("{}origins", path.trim_end_matches("parquet")))
}

impl Origins {
    fn len(&self) -> u64 {
        self.segments.iter().map(|(_, positions)| positions.len()).sum()
    }

    pub(crate) fn memory(&self) -> usize {
        4 * self.order.len()
            + self.segments.iter().map(|(_, positions)| 256 + positions.serialized_size()).sum::<usize>()
    }

    /// The files in which its rows were first written.
    pub fn files(&self) -> impl Iterator<Item = FileKey> {
        self.segments.iter().map(|(file, _)| *file)
    }

    /// All the file's rows, live or not.
    pub fn rows(&self) -> RowSet {
        self.segments.iter().cloned().collect()
    }

    /// The rows at some positions.
    pub fn rows_at(&self, positions: &Positions) -> RowSet {
        self.segments_at(positions).into_iter().collect()
    }

    /// The positions of those of `rows` that the file has.
    pub fn positions_of(&self, rows: &RowSet) -> Positions {
        let (mut numbers, mut start) = (Positions::new(), 0);
        for (file, own) in &self.segments {
            let found = rows.get(*file).map(|wanted| wanted & own).unwrap_or_default();
            if found.len() > own.len() / 2 {
                numbers.insert_range(start..start + own.len());
                numbers -= Positions::from_iter(places(own, &(own - found)).map(|place| start + place));
            } else {
                numbers.extend(places(own, &found).map(|place| start + place));
            }
            start += own.len();
        }
        if self.order.is_empty() || numbers.is_empty() {
            return numbers;
        }
        (0..)
            .zip(&self.order)
            .filter(|(_, number)| numbers.contains((**number).into()))
            .map(|(position, _)| position)
            .collect()
    }

    /// The segments, without the rows at other positions. Those are usually the fewer, so they are the ones looked at.
    fn segments_at(&self, positions: &Positions) -> Vec<(FileKey, Positions)> {
        let mut others = all_positions(self.len().cast_signed()) - positions;
        if !self.order.is_empty() {
            others = others.iter().map(|position| u64::from(self.order[position as usize])).collect();
        }
        let (mut others, mut end) = (others.iter().peekable(), 0);
        let segments = self.segments.iter().map(|(file, own)| {
            let start = end;
            end += own.len();
            let places = std::iter::from_fn(|| others.next_if(|number| *number < end)).map(|number| number - start);
            (*file, own - at_places(own, places))
        });
        segments.filter(|(_, kept)| !kept.is_empty()).collect()
    }

    /// Adds the rows that another file has at `positions`, in their order there.
    pub fn append(&mut self, other: &Self, positions: &Positions) {
        if !(self.order.is_empty() && other.order.is_empty()) {
            let start = self.len() as u32;
            self.order.extend(self.order.len() as u32..start);
            let numbers =
                positions.iter().map(|position| other.order.get(position as usize).map_or(position, |n| (*n).into()));
            self.order.extend(ranks(&Vec::from_iter(numbers)).into_iter().map(|rank| start + rank));
        }
        self.segments.extend(other.segments_at(positions));
    }

    /// Moves the rows so that each position has the one that was at `from[position]`.
    fn shuffle(&mut self, mut from: Vec<u32>) {
        if !self.order.is_empty() {
            from.iter_mut().for_each(|position| *position = self.order[*position as usize]);
        }
        self.order = from;
    }

    fn encode(self) -> Vec<u8> {
        let segments =
            self.segments.iter().map(|(file, own)| stored::Segment { file: *file, positions: encode_positions(own) });
        let mut bytes = stored::Origins { segments: segments.collect(), order: self.order }.encode_to_vec();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8], rows: i64) -> Result<Self, String> {
        let body = bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body) == u32::from_be_bytes(**sum));
        let stored::Origins { segments, order } =
            Message::decode(body.ok_or("it fails its checksum")?.0).map_err(|error| error.to_string())?;
        let segments =
            segments.iter().map(|own| Ok((own.file, Positions::deserialize_from(own.positions.as_slice())?)));
        let origins =
            Self { segments: segments.collect::<std::io::Result<_>>().map_err(|error| error.to_string())?, order };
        let (count, order) = (origins.len(), &origins.order);
        let is_order = order.len() as u64 == count && order.iter().all(|number| u64::from(*number) < count);
        if count.cast_signed() != rows || !(order.is_empty() || is_order) {
            return Err(format!("it does not describe the {rows} rows of its data file"));
        }
        Ok(origins)
    }
}

/// The first of some positions, if none is missing between it and the last.
fn run_start(positions: &Positions) -> Option<u64> {
    positions.min().filter(|first| positions.max() == Some(first + positions.len() - 1))
}

/// How many of `all` come before each of `some`.
fn places<'a>(all: &'a Positions, some: &'a Positions) -> impl Iterator<Item = u64> + 'a {
    let (first, mut rest) = (run_start(all), (0..).zip(all));
    some.iter().filter_map(move |own| {
        first.map(|first| own - first).or_else(|| Some(rest.find(|(_, other)| *other == own)?.0))
    })
}

/// The inverse of [`places`].
fn at_places(all: &Positions, places: impl Iterator<Item = u64>) -> Positions {
    let (first, mut rest) = (run_start(all), (0..).zip(all));
    places
        .filter_map(|own| first.map(|first| first + own).or_else(|| Some(rest.find(|(other, _)| *other == own)?.1)))
        .collect()
}

/// For each of some distinct numbers, how many are smaller.
fn ranks(numbers: &[u64]) -> Vec<u32> {
    let mut rising: Vec<_> = (0..numbers.len() as u32).collect();
    rising.sort_unstable_by_key(|at| numbers[*at as usize]);
    let mut ranks = vec![0; numbers.len()];
    (0..).zip(rising).for_each(|(rank, at)| ranks[at as usize] = rank);
    ranks
}

impl Table {
    /// `None` unless this table's compaction wrote the file. One from elsewhere counts as new, whatever its name.
    pub fn packing(&self, path: &str) -> Option<Packing> {
        Packing::of(path).filter(|_| path.contains(&self.metadata().uuid().simple().to_string()))
    }

    /// Where the rows of a data file were first written.
    pub async fn origins(&self, file: &DataFile) -> Result<Arc<Origins>> {
        let Some(path) = self.packing(&file.path).and_then(|_| sidecar(&file.path)) else {
            let segments = vec![(file_key(&file.path), all_positions(file.record_count))];
            return Ok(Arc::new(Origins { segments, order: Vec::new() }));
        };
        let location = path.parse()?;
        let read = self
            .io
            .read(&location, |bytes| Origins::decode(bytes, file.record_count).map_err(tarn_error::Error::invalid));
        crate::io::cached("origins", &self.io.origins, path, read).await
    }

    /// Writes the sidecar of a compacted file. Its rows have `numbers` among all rows of `inputs`, live or not.
    pub async fn record_origins(&self, file: &DataFile, numbers: RowNumbers, inputs: &[&DataFile]) -> Result<()> {
        let (rising, order) = match numbers {
            RowNumbers::Rising(numbers) => (numbers, None),
            RowNumbers::Mixed(numbers) => (numbers.iter().collect(), Some(ranks(&numbers))),
        };
        let (mut origins, mut rest, mut end) = (Origins::default(), rising.iter().peekable(), 0);
        for input in inputs {
            let start = end;
            end += input.record_count.cast_unsigned();
            let positions = std::iter::from_fn(|| rest.next_if(|number| *number < end)).map(|number| number - start);
            let positions = Positions::from_sorted_iter(positions).unwrap_or_default();
            if !positions.is_empty() {
                origins.append(self.origins(input).await?.as_ref(), &positions);
            }
        }
        order.into_iter().for_each(|from| origins.shuffle(from));
        let path = sidecar(&file.path).filter(|_| origins.len().cast_signed() == file.record_count);
        let path =
            path.ok_or_else(|| tarn_error::Error::invalid(format!("the rows of {} cannot be traced", file.path)))?;
        self.storage().put(&path.parse()?, origins.encode().into()).await
    }
}
