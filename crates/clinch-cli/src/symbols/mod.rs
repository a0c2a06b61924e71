//! Turns raw stacks into functions and source lines.

mod module;
mod perf_map;

use std::collections::HashMap;

use clinch_model::record::{Envelope, Process, RawFrame, ScriptFrame};
use clinch_model::{self as model, Record, StackId};

use crate::report::{Frame, Site};
use module::Module;
pub use perf_map::PerfMaps;

/// Knows the modules and stacks of every process that it has heard from.
#[derive(Default)]
pub struct Symbolizer {
    paths: HashMap<(Process, u16), String>,
    stacks: HashMap<(Process, StackId), (Vec<RawFrame>, Vec<ScriptFrame>)>,
    modules: HashMap<String, Module>,
}

impl Symbolizer {
    /// Takes note of a module or a stack, and ignores other records.
    pub fn absorb(&mut self, envelope: &Envelope) {
        match &envelope.record {
            Record::Module { id, path } => drop(self.paths.insert((envelope.process, *id), path.clone())),
            Record::Stack { id, frames, script } => {
                drop(self.stacks.insert((envelope.process, *id), (frames.clone(), script.clone())))
            }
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

    /// The frames of a stack, innermost first and with inlined ones, from the OpenCL call out to `main`.
    pub fn stack(&mut self, process: Process, stack: StackId) -> Vec<Frame> {
        let Some((native, script)) = self.stacks.get(&(process, stack)) else { return Vec::new() };
        let (mut frames, mut script_at) = (Vec::new(), None);
        for raw in native {
            match self.paths.get(&(process, raw.module)) {
                // The lines of the script say what the interpreter was doing better than its own frames do.
                Some(path) if !script.is_empty() && is_interpreter(path) => {
                    script_at = script_at.or(Some(frames.len()))
                }
                Some(path) => {
                    let module = self.modules.entry(path.clone()).or_insert_with(|| Module::open(path));
                    frames.extend_from_slice(module.frames(raw.address));
                }
                None => frames.push(Frame { address: Some(raw.address), ..Frame::default() }),
            }
        }
        let script_at = script_at.unwrap_or(frames.len());
        frames.splice(script_at..script_at, script.iter().map(script_frame));
        trimmed(frames)
    }
}

fn is_interpreter(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.trim_start_matches("lib").starts_with("python"))
}

fn script_frame(frame: &ScriptFrame) -> Frame {
    let line = Some(frame.line).filter(|&line| line != 0);
    Frame { function: Some(frame.function.clone()), file: Some(frame.file.clone()), line, ..Frame::default() }
}

/// Drops the loader's frames from the inner end, and those that start a process or thread from the outer end.
fn trimmed(mut frames: Vec<Frame>) -> Vec<Frame> {
    let in_module = |frame: &Frame, prefix| frame.module_name().is_some_and(|name| name.starts_with(prefix));
    let named =
        |frame: &Frame, name| frame.function.as_deref().is_some_and(|function| function.contains(name));
    frames.drain(..frames.iter().take_while(|frame| in_module(frame, "libOpenCL")).count());
    if let Some(start) = frames.iter().position(|frame| named(frame, "__rust_begin_short_backtrace")) {
        frames.truncate(start);
    }
    // In a stripped program, `_start` is known only by its place, just outside the C library.
    if let [.., _, starter, _] = &frames[..]
        && named(starter, "__libc_start_main")
    {
        frames.pop();
    }
    while frames.len() > 1
        && frames.pop_if(|frame| in_module(frame, "libc.so") || in_module(frame, "libpthread")).is_some()
    {
    }
    frames
}

/// A function's name without its parameters, its template arguments and its return type.
pub fn plain_name(function: &str) -> String {
    // Brackets are part of these names.
    if function.starts_with('<') || function.contains("operator") || function.contains("{lambda") {
        return function.into();
    }
    let (mut depth, mut name) = (0usize, String::new());
    for c in function.replace("(anonymous namespace)::", "").chars() {
        match c {
            '(' if depth == 0 => break,
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 => name.clear(),
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    name.trim_end_matches("::").into()
}

#[cfg(test)]
mod tests {
    use super::plain_name;

    #[test]
    fn plain_names() {
        for (full, plain) in [
            ("main", "main"),
            (
                "clblast::StatusCode clblast::Axpy<std::complex<float> >(unsigned long, float)",
                "clblast::Axpy",
            ),
            ("std::vector<int, std::allocator<int> >::resize(unsigned long)", "std::vector::resize"),
            ("(anonymous namespace)::upload(int) const", "upload"),
            ("app::run::{{closure}}", "app::run::{{closure}}"),
            ("<module>", "<module>"),
            ("Image::operator<(Image const&)", "Image::operator<(Image const&)"),
        ] {
            assert_eq!(plain_name(full), plain);
        }
    }
}
