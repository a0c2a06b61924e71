//! Borrowing several entries of one collection, some to read and some to write.

use crate::{Error, Result};
use std::{fmt::Debug, mem};

/// The entries of a collection of buffers or images, from which the [`Args`](super::Args) of one launch, or the loans
/// of one call, are borrowed. An entry can be borrowed any number of times for reading, or once for writing.
///
/// ```
/// use clinch::{Context, dynamic::{Args, Dynamic, Table}};
///
/// let gpu = Context::new()?;
/// let program = gpu.build(
///     "kernel void multiply(global const int *x, global const int *y, global int *product) {
///          product[get_global_id(0)] = x[get_global_id(0)] * y[get_global_id(0)];
///      }",
/// )?;
/// // SAFETY: a work item uses its own element of each buffer.
/// let multiply = unsafe { program.kernel::<Dynamic>("multiply")?.dimensions(1) };
///
/// let mut registers = vec![gpu.upload(vec![2, 3])?, gpu.buffer(2)?, gpu.buffer(2)?];
/// for [x, y, product] in [[0, 0, 1], [1, 0, 2]] {
///     let mut table = Table::new(registers.iter_mut().enumerate()); // or a map's `iter_mut()`
///     multiply.launch(2, Args::new().buffer(table.read(x)?).buffer(table.read(y)?).buffer_mut(table.write(product)?))?;
/// }
/// assert_eq!(registers[2].to_vec()?, [8, 27]);
/// # Ok::<(), clinch::Error>(())
/// ```
pub struct Table<'a, K, M: ?Sized> {
    entries: Vec<(K, Entry<'a, M>)>,
}

crate::debug!([K, M: ?Sized] Table<'_, K, M>, |table| len: table.entries.len());

enum Entry<'a, M: ?Sized> {
    Free(&'a mut M),
    Read(&'a M),
    Written,
}

fn conflict(key: impl Debug) -> Error {
    Error::invalid(format!(
        "the table's entry {key:?} is borrowed twice, once for writing; to pass one buffer for two parameters, declare \
         `may_alias` and use `same_as`"
    ))
}

impl<'a, K: PartialEq + Debug, M: ?Sized> Table<'a, K, M> {
    /// A table of these keys and entries. Its costs grow with their number, so filter a large collection first.
    pub fn new(entries: impl IntoIterator<Item = (K, &'a mut M)>) -> Self {
        Self { entries: entries.into_iter().map(|(key, entry)| (key, Entry::Free(entry))).collect() }
    }

    /// Borrows an entry for reading.
    pub fn read(&mut self, key: K) -> Result<&'a M> {
        let entry = self.find(&key)?;
        let shared = match mem::replace(entry, Entry::Written) {
            Entry::Free(exclusive) => exclusive,
            Entry::Read(shared) => shared,
            Entry::Written => return Err(conflict(key)),
        };
        *entry = Entry::Read(shared);
        Ok(shared)
    }

    /// Borrows an entry for writing.
    pub fn write(&mut self, key: K) -> Result<&'a mut M> {
        let entry = self.find(&key)?;
        match mem::replace(entry, Entry::Written) {
            Entry::Free(exclusive) => Ok(exclusive),
            borrowed => {
                *entry = borrowed;
                Err(conflict(key))
            }
        }
    }

    fn find(&mut self, key: &K) -> Result<&mut Entry<'a, M>> {
        let found = self.entries.iter_mut().find(|(other, _)| other == key).map(|(_, entry)| entry);
        found.ok_or_else(|| Error::invalid(format!("the table has no entry {key:?}; use one of its keys")))
    }
}
