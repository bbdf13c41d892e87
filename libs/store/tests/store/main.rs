//! The stores, against real files and a real etcd.

#[cfg(feature = "etcd")]
mod etcd;
mod lake;
mod location;
mod probation;
mod ref_store;
mod storage;
