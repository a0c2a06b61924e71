//! Asking the compiler what the structs and typedefs of kernel parameters are. Drivers give only their names.
//!
//! The *probe* is the program's source with empty kernels appended, whose `reqd_work_group_size` spells out each
//! answer. It is built once for all types, and the driver is asked for those sizes. Nothing in it is ever run.

use super::cache::{self, Kernels};
use crate::{
    Device, Error, Result,
    driver::{self, ArgumentInfo, Measured, Space},
    dynamic::ElementType,
};
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    ops::Range,
};

/// An answer below this is the position of a built-in type, counted from 1. Any other is this plus a size.
const SIZES: usize = 64;
const VOID: usize = SIZES - 1;
/// Each kernel gives three digits in base 4, which keeps its group small enough for any device.
const KERNELS_PER_TYPE: usize = 4;
const LARGEST_ANSWER: usize = (1 << (6 * KERNELS_PER_TYPE)) - 1;
/// Each question stands on a line with its own number from here on, so that an error shows which one it is about.
const FIRST_LINE: usize = 7_000_000;

/// The words that the appended text relies on, beside the names of types.
const WORDS: &str = "__attribute__ reqd_work_group_size __kernel __global __constant __local __read_only \
                     __write_only __read_write __typeof__ __builtin_types_compatible_p __builtin_choose_expr \
                     sizeof enum void int";

enum Question<'a> {
    /// What is this type?
    Type(&'a str),
    /// Are this kernel's parameters of the types that their names mean at the end of the source? A struct that is
    /// defined inside a parameter list is not. If they are not, this does not compile.
    Call(&'a str, &'a [ArgumentInfo]),
}

/// Fills in what the compiler says about each parameter whose type is not built in. `build` builds the program's
/// source with some text appended, and with these options.
pub(super) fn measure(
    kernels: &mut Kernels,
    device: &Device,
    (source, options): (&str, &str),
    build: impl Fn(&str, &str) -> Result<driver::Program>,
) -> Result<()> {
    let described = || kernels.iter().filter_map(|(name, arguments)| Some((name, arguments.as_ref()?)));
    let types: BTreeSet<_> = described().flat_map(|(_, all)| all).filter_map(type_to_measure).collect();
    let calls = described().filter(|(_, arguments)| arguments.iter().any(has_tag));
    let calls = calls.map(|(name, arguments)| Question::Call(name, arguments));
    let mut questions: Vec<_> = types.into_iter().map(Question::Type).chain(calls).collect();

    // No source can contain its own hash, so it cannot define or redefine a name that starts with this.
    let prefix = format!("clinch_{}", cache::hex(&Sha256::digest([source, options].concat())[..12]));
    let Some(probe) = build_what_compiles(&mut questions, |questions| {
        let (text, lines) = text(questions, &prefix, device, source.matches('\n').count());
        (build(&text, &without_warning_options(options)), lines)
    })?
    else {
        return Ok(());
    };

    let (mut answers, mut called) = (BTreeMap::new(), BTreeSet::new());
    for (index, question) in questions.iter().enumerate() {
        match question {
            Question::Type(name) => drop(answers.insert(name.to_string(), answer(&probe, &prefix, index)?)),
            Question::Call(kernel, _) => drop(called.insert(kernel.to_string())),
        }
    }
    for (kernel, arguments) in kernels {
        for argument in
            arguments.iter_mut().flatten().filter(|each| !has_tag(each) || called.contains(kernel))
        {
            argument.measured = answers.get(&argument.type_name).copied().flatten();
        }
    }
    Ok(())
}

/// A type with no size, such as a struct that is only declared, fails the build. Then it is built once more, without
/// the questions that the errors point to. `None` if nothing can be learnt.
///
/// `build` also gives the lines on which each question really stands, because NVIDIA's log ignores `#line`.
fn build_what_compiles(
    questions: &mut Vec<Question<'_>>,
    build: impl Fn(&[Question<'_>]) -> (Result<driver::Program>, Vec<Range<usize>>),
) -> Result<Option<driver::Program>> {
    for _ in 0..2 {
        if !questions.iter().any(|question| matches!(question, Question::Type(_))) {
            break;
        }
        let (log, real_lines) = match build(questions) {
            (Err(Error::Build { log }), lines) => (log, lines),
            (built, _) => return built.map(Some),
        };
        let errors = || log.lines().filter(|line| line.contains("error"));
        let mut has_error = (FIRST_LINE..).zip(real_lines).map(|(given, real)| {
            errors().any(|error| {
                error.contains(&given.to_string()) || line_of(error).is_some_and(|line| real.contains(&line))
            })
        });
        questions.retain(|_| has_error.next() == Some(false));
    }
    Ok(None)
}

/// The line that a message like `FILE:LINE:COLUMN: text` is about. On Intel's runtime the file's name is a number too.
fn line_of(message: &str) -> Option<usize> {
    let fields: Vec<_> = message.split(':').map(|field| field.parse().ok()).collect();
    fields
        .windows(3)
        .find_map(|fields| if let [line @ Some(_), Some(_), None] = fields { *line } else { None })
}

fn type_to_measure(argument: &ArgumentInfo) -> Option<&str> {
    let name = argument.type_name.as_str();
    let has_elements =
        matches!(argument.space, Space::Global | Space::Constant | Space::Local | Space::Value);
    // A struct with no name is described by its place in a file.
    let is_spelled = !name.contains("(unnamed") && !name.contains("(anonymous");
    let is_known = ElementType::named(name).is_some() || ["void", "sampler_t", "queue_t"].contains(&name);
    (has_elements && is_spelled && !is_known).then_some(name)
}

fn has_tag(argument: &ArgumentInfo) -> bool {
    type_to_measure(argument)
        .is_some_and(|name| words(name).any(|word| ["struct", "union", "enum"].contains(&word)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != '$');
    all.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
}

/// `-w` would hide the one warning that the probe turns into an error, and without it `-Werror` could fail the build.
fn without_warning_options(options: &str) -> String {
    options.split(' ').filter(|option| !["-w", "-Werror"].contains(option)).collect::<Vec<_>>().join(" ")
}

/// The text to append to a source that has `line_ends`, and the numbers of each question's lines in the two together.
fn text(
    questions: &[Question<'_>],
    prefix: &str,
    device: &Device,
    line_ends: usize,
) -> (String, Vec<Range<usize>>) {
    let has_doubles = device.has_extension("cl_khr_fp64");
    let built_in: Vec<_> = (1..)
        .zip(ElementType::built_in())
        .filter(|(_, name)| has_doubles || !name.starts_with("double"))
        .collect();

    // The source may have ended by redefining any word as a macro.
    let mut used: BTreeSet<_> = words(WORDS).chain(built_in.iter().map(|(_, name)| name.as_str())).collect();
    for question in questions {
        match question {
            Question::Type(name) => used.extend(words(name)),
            Question::Call(kernel, arguments) => {
                used.extend(arguments.iter().flat_map(|argument| words(&argument.type_name)).chain([*kernel]))
            }
        }
    }
    // Two line ends, because a backslash at the end of the source would swallow one.
    let mut text = used.iter().fold(String::from("\n\n"), |text, word| text + "#undef " + word + "\n");
    if has_doubles {
        text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    }
    text += "#pragma clang diagnostic error \"-Wincompatible-pointer-types\"\n";

    let (mut lines, mut next_line) = (Vec::new(), 1 + line_ends + text.matches('\n').count());
    for (index, question) in questions.iter().enumerate() {
        let (name, line, start) = (format!("{prefix}_{index}"), FIRST_LINE + index, text.len());
        let _ = match question {
            Question::Type(type_name) => writeln!(
                text,
                "#ifdef __clang__\n#line {line}\n{}\n#else\n#line {line}\n{}\n#endif",
                spell_out(&name, &identify(type_name, &built_in)),
                spell_out(&name, &format!("{SIZES} + sizeof({type_name})")),
            ),
            Question::Call(kernel, arguments) => {
                writeln!(text, "#line {line}\n{}", call(&name, kernel, arguments))
            }
        };
        let end = next_line + text[start..].matches('\n').count();
        lines.push(std::mem::replace(&mut next_line, end)..end);
    }
    (text, lines)
}

/// The answer for a type, as a constant expression that clang accepts.
fn identify(name: &str, built_in: &[(usize, String)]) -> String {
    let is = |other: &str| format!("__builtin_types_compatible_p({name}, {other})");
    let tests: String =
        built_in.iter().map(|(position, other)| format!("{} ? {position} : ", is(other))).collect();
    // `sizeof(void)` is an error even where it is not chosen.
    let pointer = format!("__builtin_choose_expr({}, (char *)0, (__typeof__({name}) *)0)", is("void"));
    format!("{tests}{} ? {VOID} : {SIZES} + sizeof(*{pointer})", is("void"))
}

/// The kernels that show `answer`, or 0 if it is too large. NVIDIA's compiler needs them to have a parameter.
fn spell_out(name: &str, answer: &str) -> String {
    let mut text = format!("enum {{ {name} = ({answer}) > {LARGEST_ANSWER} ? 0 : ({answer}) }};");
    for kernel in 0..KERNELS_PER_TYPE {
        let sides = [0, 2, 4].map(|shift| format!("1 + ({name} >> {} & 3)", 6 * kernel + shift)).join(", ");
        let _ = write!(
            text,
            " __kernel __attribute__((reqd_work_group_size({sides}))) void {name}_{kernel}(int {name}_unused) {{}}"
        );
    }
    text
}

fn answer(probe: &driver::Program, prefix: &str, index: usize) -> Result<Option<Measured>> {
    let mut answer = 0;
    for kernel in (0..KERNELS_PER_TYPE).rev() {
        let group = probe.limits(&format!("{prefix}_{index}_{kernel}"))?.required_group;
        let Some(sides) = group.filter(|sides| sides.iter().all(|side| (1..=4).contains(side))) else {
            return Ok(None);
        };
        answer = sides.iter().rev().fold(answer, |answer, side| 4 * answer + side - 1);
    }
    Ok(match answer {
        0 | SIZES => None,
        VOID => Some(Measured::Void),
        1..SIZES => Some(Measured::BuiltIn(answer - 1)),
        _ => Some(Measured::Sized(answer - SIZES)),
    })
}

/// A function that compiles only if the kernel can be called with arguments of its parameters' named types.
fn call(name: &str, kernel: &str, arguments: &[ArgumentInfo]) -> String {
    let (mut parameters, mut passed) = (Vec::new(), Vec::new());
    for (index, argument) in arguments.iter().enumerate() {
        let spelled = &argument.type_name;
        // Before version 8, clang puts the result of `__typeof__` in private memory, so that is only for such types as
        // arrays.
        let pointee = if spelled.contains(['[', '(', '*']) {
            format!("__typeof__({spelled})")
        } else {
            spelled.clone()
        };
        let declared = match argument.space {
            Space::Global | Space::Constant | Space::Local if !has_tag(argument) => {
                passed.push("0".into());
                continue;
            }
            Space::Global => format!("__global {pointee} *"),
            Space::Constant => format!("__constant {pointee} *"),
            Space::Local => format!("__local {pointee} *"),
            Space::Value => spelled.clone(),
            Space::ReadImage => format!("__read_only {spelled}"),
            Space::WriteImage => format!("__write_only {spelled}"),
            Space::ReadWriteImage => format!("__read_write {spelled}"),
        };
        parameters.push(format!("{declared} {name}_{index}"));
        passed.push(format!("{name}_{index}"));
    }
    format!(
        "void {name}({}) {{ (void)sizeof(({kernel}({}), 1)); }}",
        parameters.join(", "),
        passed.join(", ")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_line_of_an_error_is_found_in_each_drivers_log() {
        let messages =
            ["<kernel>:12:3: error: no", "96:12:3: error: no", "error: /tmp/a.cl:12:3: see b.h:4:5: no"];
        assert_eq!(messages.map(super::line_of), [Some(12); 3]);
        assert_eq!(super::line_of("3 errors generated."), None);
    }
}
