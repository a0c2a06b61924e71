//! Findings that the user has chosen not to see, from TOML files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clinch_model::{NoticeKind, Rule};
use serde::{Deserialize, Serialize};
use toml::Spanned;
use wildmatch::WildMatch;

use crate::explain::unknown_rule;
use crate::output;
use crate::report::{Finding, Frame, Notice, Site};
use crate::symbols::plain_name;

const VERSION: i64 = 1;
const LARGEST_FILE: u64 = 1 << 20;

/// Read first, so that a later format is refused for its version and not for its new keys.
#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: Option<i64>,
    #[serde(default)]
    suppress: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table; write `[[suppress]]` above each entry")]
struct Entry {
    rule: Option<Spanned<Names>>,
    function: Option<Spanned<String>>,
    file: Option<Spanned<String>>,
    module: Option<Spanned<String>>,
    #[serde(default)]
    direct: bool,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`rule` takes the name of a rule, or a list of names")]
enum Names {
    One(String),
    Many(Vec<String>),
}

struct Suppression {
    /// Its file and line.
    place: String,
    /// Empty for every rule.
    rules: Vec<Rule>,
    function: Option<WildMatch>,
    file: Option<WildMatch>,
    module: Option<WildMatch>,
    /// Whether only the frame that made a call may match, and not those that led to it.
    direct: bool,
    used: bool,
}

impl Suppression {
    fn covers(&self, finding: &Finding) -> bool {
        let anywhere = self.function.is_none() && self.file.is_none() && self.module.is_none();
        (self.rules.is_empty() || self.rules.contains(&finding.rule))
            && (anywhere || finding.sites.iter().any(|site| self.covers_site(site)))
    }

    fn covers_site(&self, site: &Site) -> bool {
        if self.direct {
            return caller(site).is_some_and(|frame| self.covers_frame(frame));
        }
        site.stack.iter().any(|frame| self.covers_frame(frame))
    }

    fn covers_frame(&self, frame: &Frame) -> bool {
        let holds =
            |pattern: &Option<WildMatch>, text: &Option<String>, test: fn(&WildMatch, &str) -> bool| {
                pattern.as_ref().is_none_or(|pattern| text.as_ref().is_some_and(|text| test(pattern, text)))
            };
        holds(&self.function, &frame.function, |pattern, name| {
            pattern.matches(name) || pattern.matches(&plain_name(name))
        }) && holds(&self.file, &frame.file, matches_path)
            && holds(&self.module, &frame.module, |pattern, path| {
                let unversioned = path.rfind(".so.").map(|at| &path[..at + ".so".len()]);
                matches_path(pattern, path) || unversioned.is_some_and(|path| matches_path(pattern, path))
            })
    }
}

fn caller(site: &Site) -> Option<&Frame> {
    site.caller().map(|index| &site.stack[index])
}

/// Whether the pattern matches the whole path, or its end from any directory on.
fn matches_path(pattern: &WildMatch, path: &str) -> bool {
    pattern.matches(path) || path.match_indices('/').any(|(at, _)| pattern.matches(&path[at + 1..]))
}

#[derive(Default)]
pub struct Suppressions(Vec<Suppression>);

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> Result<Suppressions> {
        let mut all = Vec::new();
        for path in paths {
            let text = read_text(path)
                .with_context(|| format!("cannot read suppressions from {}", path.display()))?;
            all.extend(parse(&path.display().to_string(), &text)?);
        }
        Ok(Suppressions(all))
    }

    /// Whether a finding is suppressed. Each suppression that covers it counts as used.
    pub fn apply(&mut self, finding: &Finding) -> bool {
        let covering = self.0.iter_mut().filter(|suppression| suppression.covers(finding));
        covering.map(|suppression| suppression.used = true).count() > 0
    }

    /// A note for each suppression that has covered nothing.
    pub fn unused(&self) -> impl Iterator<Item = Notice> {
        let unused = self.0.iter().filter(|suppression| !suppression.used);
        unused.map(|it| Notice {
            kind: NoticeKind::Note,
            message: format!("the suppression at {} matched nothing", it.place),
            site: None,
        })
    }
}

/// An entry as it is written.
#[derive(Serialize, PartialEq)]
struct NewEntry<'a> {
    rule: Rule,
    function: Option<String>,
    file: Option<&'a str>,
    module: Option<&'a str>,
    direct: bool,
}

/// Writes a file that suppresses these findings, each by its rule and the function in which it was found.
pub fn write(path: &Path, findings: &[Finding]) -> Result<()> {
    let (mut entries, mut text) = (Vec::new(), format!("version = {VERSION}\n"));
    for finding in findings {
        // Which load or store is caught varies from run to run. The leaks of several places may be one finding.
        let mut calls = finding.sites.iter().filter(|site| !site.call.is_empty() && !site.stack.is_empty());
        let sites = match finding.rule {
            Rule::Leak => calls.collect(),
            _ if finding.culprit().is_some() => Vec::from_iter(finding.culprit()),
            _ => Vec::from_iter(calls.rfind(|site| site.is_opencl_call())),
        };
        let others =
            sites.is_empty().then(|| finding.primary().and_then(|index| caller(&finding.sites[index])));
        for frame in sites.into_iter().map(caller).chain(others) {
            let function = frame
                .and_then(|frame| frame.function.as_deref())
                .map(plain_name)
                .filter(|name| !name.is_empty());
            let file = frame.and_then(|frame| Path::new(frame.file.as_deref()?).file_name()?.to_str());
            let entry = NewEntry {
                rule: finding.rule,
                function,
                file,
                module: frame.and_then(Frame::module_name).filter(|_| file.is_none()),
                direct: true,
            };
            if !entries.contains(&entry) {
                text += &format!(
                    "\n[[suppress]]\n{}reason = {}\n",
                    toml::to_string(&entry)?,
                    toml::Value::from(&*finding.message)
                );
                entries.push(entry);
            }
        }
    }
    output::write(path, |out| out.write_all(text.as_bytes()))
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        bail!("it is larger than 1 MiB");
    }
    String::from_utf8(bytes).context("TOML must be saved as UTF-8")
}

fn parse(name: &str, text: &str) -> Result<Vec<Suppression>> {
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let place = |at: usize| format!("{name}:{}", line_ends.partition_point(|&end| end < at) + 1);
    let fault = |at: usize, cause: &str| anyhow!("{}: {cause}", place(at));
    let bad_toml = |error: toml::de::Error| match error.message() {
        "invalid type: map, expected a sequence" => {
            fault(start_of(&error), "write `[[suppress]]`, with two brackets")
        }
        cause => fault(start_of(&error), cause),
    };

    let header: Header = toml::from_str(text).map_err(bad_toml)?;
    if let Some(version) = header.version.filter(|version| *version.get_ref() != VERSION) {
        let cause = format!("this clinch reads suppressions of version {VERSION}, not {}", version.get_ref());
        return Err(fault(version.span().start, &cause));
    }
    let pattern = |text: Option<Spanned<String>>| match text {
        Some(text) if text.get_ref().trim().is_empty() => {
            Err(fault(text.span().start, "an empty pattern matches nothing"))
        }
        text => Ok(text.map(|text| WildMatch::new(text.get_ref().trim().trim_start_matches("./")))),
    };
    let rules = |names: Spanned<Names>| {
        let at = names.span().start;
        let names = match names.into_inner() {
            Names::One(name) => vec![name],
            Names::Many(names) if names.is_empty() => return Err(fault(at, "the list of rules is empty")),
            Names::Many(names) => names,
        };
        names.iter().map(|name| Rule::from_name(name).ok_or_else(|| fault(at, &unknown_rule(name)))).collect()
    };
    let document: Document = toml::from_str(text).map_err(bad_toml)?;
    let suppression = |entry: Spanned<Entry>| {
        let at = entry.span().start;
        let Entry { rule, function, file, module, direct, .. } = entry.into_inner();
        if rule.is_none() && function.is_none() && file.is_none() && module.is_none() {
            return Err(fault(
                at,
                "this would suppress everything; give `rule`, `function`, `file` or `module`",
            ));
        }
        Ok(Suppression {
            place: place(at),
            rules: rule.map(rules).transpose()?.unwrap_or_default(),
            function: pattern(function)?,
            file: pattern(file)?,
            module: pattern(module)?,
            direct,
            used: false,
        })
    };
    document.suppress.into_iter().map(suppression).collect()
}

fn start_of(error: &toml::de::Error) -> usize {
    error.span().map_or(0, |span| span.start)
}
