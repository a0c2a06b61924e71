//! Built programs on disk.
//!
//! An entry is one file, named by its key: a checksum, then the [`Entry`]. It appears by a rename, so processes need
//! no lock. The cache only saves time, so whatever goes wrong in it means a build from source.

use super::background::{self, Stores};
use crate::{Device, driver::ArgumentInfo};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::SystemTime,
};

/// Part of every key. Change it with `Entry`, and the old entries are evicted in time.
const FORMAT: &str = "clinch program 5";
const SUFFIX: &str = ".clinch";

/// By kernel name. Drivers drop argument information from binaries, and never give sizes, so both are kept beside them.
pub(super) type Kernels = BTreeMap<String, Option<Vec<ArgumentInfo>>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) kernels: Kernels,
    pub(super) log: String,
    pub(super) binary: Vec<u8>,
}

pub(crate) struct Cache {
    folder: PathBuf,
    limit: u64,
    pub(crate) stores: Stores,
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `options` includes the hash of the included files.
pub(super) fn key(device: &Device, source: &str, options: &str) -> String {
    let info = &device.info;
    let parts =
        [FORMAT, &info.platform_version, &info.name, &info.version, &info.driver_version, options, source];
    hex(&parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part))).finalize())
}

fn checksum(key: &str, body: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(body).finalize().into()
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, stores: Stores::new() }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{key}{SUFFIX}"))
    }

    pub(super) fn load(&self, key: &str) -> Option<Entry> {
        background::wait_for(&self.path(key));
        let bytes = fs::read(self.path(key)).ok()?;
        let (_, body) = bytes.split_first_chunk::<32>().filter(|(sum, body)| **sum == checksum(key, body))?;
        let _ = File::options()
            .write(true)
            .open(self.path(key))
            .and_then(|file| file.set_modified(SystemTime::now()));
        postcard::from_bytes(body).ok()
    }

    /// Has another thread make the entry and store it.
    pub(super) fn store_later(&self, key: String, make: impl FnOnce() -> Option<Entry> + Send + 'static) {
        let cache = Self::new(self.folder.clone(), self.limit);
        self.stores.start(self.path(&key), move || drop(make().map(|entry| cache.store(&key, &entry))));
    }

    pub(super) fn store(&self, key: &str, entry: &Entry) -> io::Result<()> {
        let body = postcard::to_stdvec(entry).map_err(io::Error::other)?;
        fs::create_dir_all(&self.folder)?;
        // With the suffix, what a killed process leaves behind is evicted like an entry.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&checksum(key, &body))?;
        file.write_all(&body)?;
        file.persist(self.path(key))?;
        self.evict()
    }

    fn evict(&self) -> io::Result<()> {
        let files = fs::read_dir(&self.folder)?.flatten();
        let ours = files.filter(|file| file.file_name().to_string_lossy().ends_with(SUFFIX));
        let describe = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), file.path()))
        };
        let mut entries: Vec<_> = ours.filter_map(describe).collect();
        entries.sort();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            if kept + size <= self.limit {
                kept += size;
            } else {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
