//! The stacks of a page, with the lines of source around them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::Site;
use crate::report::source::{Sources, short_path};
use crate::symbols::plain_name;

/// Lines quoted before and after each of the user's frames.
const CONTEXT: u32 = 3;

/// Frames of one stack, from the one that is shown first.
const MOST_FRAMES: usize = 12;

/// Characters of one line.
const LONGEST_LINE: usize = 400;

#[derive(Default, Serialize)]
pub struct Stacks {
    stacks: Vec<Vec<Frame>>,
    /// The quoted lines of each file, by their numbers.
    sources: BTreeMap<String, BTreeMap<u32, String>>,
    #[serde(skip)]
    files: Sources,
}

#[derive(Serialize)]
struct Frame {
    name: Option<String>,
    place: String,
    /// Its file and line, if they are quoted.
    quote: Option<(String, u32)>,
}

impl Stacks {
    /// Adds a site's stack, and gives its place in the list: the function that made the call, and then the frames from the
    /// innermost of the user's outwards.
    pub fn add(&mut self, site: &Site) -> usize {
        let focus = site.focus().unwrap_or(0);
        let in_library = site.caller().filter(|&caller| caller < focus).map(|caller| &site.stack[caller]);
        let frames =
            in_library.into_iter().chain(site.stack.iter().skip(focus)).take(MOST_FRAMES).enumerate();
        let frames = frames.map(|(depth, frame)| Frame {
            name: frame.function.as_deref().map(plain_name),
            place: frame.place(),
            quote: (depth == 0 || !frame.is_foreign())
                .then(|| self.quote(frame.file.as_ref()?, frame.line?))
                .flatten(),
        });
        let frames = frames.collect();
        self.stacks.push(frames);
        self.stacks.len() - 1
    }

    fn quote(&mut self, file: &str, line: u32) -> Option<(String, u32)> {
        self.files.load(file);
        let source = self.files.get(file).filter(|source| source.line(line).is_some())?;
        let quoted = self.sources.entry(short_path(file).into()).or_default();
        for number in line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT) {
            quoted
                .extend(source.line(number).map(|text| (number, text.chars().take(LONGEST_LINE).collect())));
        }
        Some((short_path(file).into(), line))
    }
}
