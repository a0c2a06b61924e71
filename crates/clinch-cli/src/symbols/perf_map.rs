//! Names for code that a runtime such as Java's has compiled, from the map that it writes for `perf`.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use crate::report::Frame;

/// The map of each process. A line has a start and a length, in hexadecimal, and then a name.
#[derive(Default)]
pub struct PerfMaps(HashMap<u32, Vec<(Range<u64>, String)>>);

fn parse(line: &str) -> Option<(Range<u64>, String)> {
    let mut fields = line.splitn(3, ' ');
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (start, length) = (number()?, number()?);
    Some((start..start.checked_add(length)?, fields.next()?.to_owned()))
}

impl PerfMaps {
    /// Names a frame that lies in no file.
    pub fn name(&mut self, pid: u32, frame: &mut Frame) {
        let Frame { module: None, function: function @ None, address: Some(address), .. } = frame else {
            return;
        };
        let read = || {
            String::from_utf8_lossy(&fs::read(format!("/tmp/perf-{pid}.map")).unwrap_or_default())
                .lines()
                .filter_map(parse)
                .collect()
        };
        // Code may have replaced other code, so the latest line counts.
        let found = self.0.entry(pid).or_insert_with(read).iter().rfind(|(code, _)| code.contains(address));
        *function = found.map(|(_, name)| name.clone());
    }
}
