//! Turns raw stacks into functions and source lines.

use std::collections::HashMap;

use addr2line::Loader;
use clinch_model::record::{Envelope, Process, RawFrame};
use clinch_model::{self as model, Record, StackId};

use crate::report::{Frame, Site};

/// Knows the modules and stacks of every process that it has heard from.
#[derive(Default)]
pub struct Symbolizer {
    modules: HashMap<(Process, u16), String>,
    stacks: HashMap<(Process, StackId), Vec<RawFrame>>,
    files: HashMap<String, Option<Loader>>,
}

impl Symbolizer {
    /// Takes note of a module or a stack, and ignores other records.
    pub fn absorb(&mut self, envelope: &Envelope) {
        match &envelope.record {
            Record::Module { id, path } => drop(self.modules.insert((envelope.process, *id), path.clone())),
            Record::Stack { id, frames } => drop(self.stacks.insert((envelope.process, *id), frames.clone())),
            _ => {}
        }
    }

    pub fn site(&mut self, process: Process, site: &model::Site) -> Site {
        Site {
            role: site.role.to_string(),
            call: site.call.to_string(),
            label: site.label.to_string(),
            call_number: site.number,
            thread: site.thread,
            stack: self.stack(process, site.stack),
        }
    }

    /// The frames of a stack, innermost first, with inlined ones.
    pub fn stack(&mut self, process: Process, stack: StackId) -> Vec<Frame> {
        let mut frames = Vec::new();
        for raw in self.stacks.get(&(process, stack)).into_iter().flatten() {
            let module = self.modules.get(&(process, raw.module));
            let bare = Frame { module: module.cloned(), address: raw.address, ..Frame::default() };
            match module.and_then(|path| {
                self.files.entry(path.clone()).or_insert_with(|| Loader::new(path).ok()).as_ref()
            }) {
                Some(file) => frames.extend(resolve(file, bare)),
                None => frames.push(bare),
            }
        }
        frames
    }
}

fn resolve(file: &Loader, bare: Frame) -> Vec<Frame> {
    let mut frames = Vec::new();
    if let Ok(mut found) = file.find_frames(bare.address) {
        while let Ok(Some(frame)) = found.next() {
            let location = frame.location.as_ref();
            frames.push(Frame {
                function: frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned())),
                file: location.and_then(|location| location.file).map(String::from),
                line: location.and_then(|location| location.line),
                column: location.and_then(|location| location.column),
                inlined: true,
                ..bare.clone()
            });
        }
    }
    let mut outer = Frame { inlined: false, ..frames.pop().unwrap_or(bare) };
    let symbol =
        || Some(addr2line::demangle_auto(file.find_symbol(outer.address)?.into(), None).into_owned());
    outer.function = outer.function.take().or_else(symbol);
    frames.push(outer);
    frames
}
