//! The stores, against real files.

mod contract;
mod embedded;
mod lake;
mod location;
mod probation;
mod storage;
