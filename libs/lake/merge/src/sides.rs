//! Holds a value for each version that a merge compares, and has the three-way rule for a single value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Index, IndexMut};

use tarn_error::{Error, Result};

/// One of the two versions that are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    /// Where the changes come from.
    Source,
    /// Where the changes go.
    Target,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Source, Self::Target];

    #[must_use]
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Source => Self::Target,
            Self::Target => Self::Source,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "the source",
            Self::Target => "the target",
        })
    }
}

/// One of the three versions that a merge compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Input {
    /// The version from which both sides started.
    Base,
    Side(Side),
}

impl Input {
    pub(crate) const SOURCE: Self = Self::Side(Side::Source);
    pub(crate) const TARGET: Self = Self::Side(Side::Target);
    pub(crate) const ALL: [Self; 3] = [Self::Base, Self::SOURCE, Self::TARGET];
}

/// A value for each side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sides<T> {
    pub(crate) source: T,
    pub(crate) target: T,
}

impl<T> Sides<T> {
    pub(crate) fn from_fn(mut value: impl FnMut(Side) -> T) -> Self {
        Self { source: value(Side::Source), target: value(Side::Target) }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Source => &self.source,
            Side::Target => &self.target,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Source => &mut self.source,
            Side::Target => &mut self.target,
        }
    }
}

/// A value for each side, and for the base from which both started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ThreeVersions<T> {
    pub(crate) base: T,
    pub(crate) source: T,
    pub(crate) target: T,
}

impl<T> ThreeVersions<T> {
    pub(crate) fn map<U>(self, mut convert: impl FnMut(T) -> U) -> ThreeVersions<U> {
        ThreeVersions { base: convert(self.base), source: convert(self.source), target: convert(self.target) }
    }

    pub(crate) fn as_ref(&self) -> ThreeVersions<&T> {
        ThreeVersions { base: &self.base, source: &self.source, target: &self.target }
    }

    /// The values in the order of [`Input::ALL`].
    pub(crate) fn into_array(self) -> [T; 3] {
        [self.base, self.source, self.target]
    }

    pub(crate) fn at(&self, input: Input) -> &T {
        match input {
            Input::Base => &self.base,
            Input::Side(side) => &self[side],
        }
    }

    pub(crate) fn at_mut(&mut self, input: Input) -> &mut T {
        match input {
            Input::Base => &mut self.base,
            Input::Side(side) => &mut self[side],
        }
    }

    /// The value of the side that changed it. `None` if both did, in different ways.
    pub(crate) fn merged(self) -> Option<T>
    where
        T: PartialEq,
    {
        match self {
            Self { base, source, target } if source == target || source == base => Some(target),
            Self { base, source, target } if target == base => Some(source),
            _ => None,
        }
    }
}

impl<T> Index<Side> for ThreeVersions<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Source => &self.source,
            Side::Target => &self.target,
        }
    }
}

impl<T> IndexMut<Side> for ThreeVersions<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Source => &mut self.source,
            Side::Target => &mut self.target,
        }
    }
}

/// [`ThreeVersions::merged`] for something that the base may lack.
pub(crate) fn three_way<T: PartialEq>(base: Option<T>, source: T, target: T) -> Option<T> {
    ThreeVersions { base, source: Some(source), target: Some(target) }.merged().flatten()
}

/// Merges maps key by key. `noun` says what an entry is.
pub(crate) fn merge_maps<V: Clone + PartialEq>(
    maps: ThreeVersions<&BTreeMap<String, V>>,
    noun: &str,
) -> Result<BTreeMap<String, V>> {
    let mut merged = BTreeMap::new();
    for key in maps.source.keys().chain(maps.target.keys()).collect::<BTreeSet<_>>() {
        let value = maps.map(|map| map.get(key)).merged();
        let value = value.ok_or_else(|| Error::conflict(format!("both sides changed the {noun} {key}")))?;
        merged.extend(value.map(|value| (key.clone(), value.clone())));
    }
    Ok(merged)
}
