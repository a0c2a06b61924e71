//! Tells a test runner what has been found since it last asked, so that it can fail the test that caused it.
//!
//! A process asks by making the file `PID.question`. clinch writes `PID.answer`, and then removes the question.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clinch_model::record::QUESTIONS_VARIABLE;

use crate::launch::{Launcher, Scratch, ancestry};

pub struct Questions {
    directory: Scratch,
    /// Those that were there before the records were last read, so that every record before them is known.
    ripe: Vec<(u32, PathBuf)>,
    /// The processes that have asked. A runner may have several workers, and each answers for its own findings and those of its children.
    askers: HashSet<u32>,
    /// The ancestry of each process that uses OpenCL, taken while it was running.
    ancestries: HashMap<u32, Vec<u32>>,
    /// The text of each finding that nobody has been told of, with its process.
    untold: Vec<(u32, String)>,
}

impl Questions {
    pub fn attach(launcher: &mut Launcher) -> Result<Questions> {
        let directory = Scratch::new()?;
        launcher.env(QUESTIONS_VARIABLE, directory.for_program());
        Ok(Questions {
            directory,
            ripe: Vec::new(),
            askers: HashSet::new(),
            ancestries: HashMap::new(),
            untold: Vec::new(),
        })
    }

    pub fn started(&mut self, pid: u32) {
        self.ancestries.insert(pid, ancestry(pid));
    }

    pub fn add(&mut self, pid: u32, finding: String) {
        if !self.untold.iter().any(|(other, text)| *other == pid && *text == finding) {
            self.untold.push((pid, finding));
        }
    }

    /// To be called each time that all records have been read.
    pub fn answer(&mut self) {
        for (asker, question) in std::mem::take(&mut self.ripe) {
            self.askers.insert(asker);
            let owner = |pid| self.ancestries.get(&pid)?.iter().find(|it| self.askers.contains(it));
            let own = self.untold.extract_if(.., |(pid, _)| owner(*pid).is_none_or(|&owner| owner == asker));
            let (text, answer) =
                (own.map(|(_, text)| text + "\n").collect::<String>(), question.with_extension("answer"));
            // It is made anew, so that no link of that name is followed. If this fails, the runner gives up by itself.
            let _ = fs::remove_file(&answer);
            let written = fs::File::create_new(answer)
                .and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
            let _ = written.and_then(|()| fs::remove_file(question));
        }
        let files = fs::read_dir(self.directory.for_program()).into_iter().flatten().flatten();
        let question = |file: fs::DirEntry| {
            Some((file.file_name().to_str()?.strip_suffix(".question")?.parse().ok()?, file.path()))
        };
        self.ripe = files.filter_map(question).collect();
    }
}
