//! The place of this run in a job of many processes, and output names that keep their files apart.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, Result};

/// Where Open MPI, MPICH and Slurm give a process its rank, and the number of ranks. A launcher's own come before those of the
/// batch system.
const RANK_VARIABLES: [(&str, Option<&str>); 4] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMIX_RANK", None),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
];

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|(rank, _)| number(rank))
}

pub fn size() -> Option<u32> {
    RANK_VARIABLES.iter().filter(|(name, _)| number(name) == rank()).find_map(|(_, size)| number((*size)?))
}

pub fn host() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().to_owned())
}

/// An output's name, with `%p`, `%h`, `%q{VARIABLE}` and `%%` replaced. Any other `%` stays.
pub fn expand(name: &Path) -> Result<PathBuf> {
    let (mut rest, mut expanded) = (name.as_os_str().as_bytes(), Vec::new());
    let fault = |cause: &str| format!("the name {} {cause}", name.display());
    while let [first, after @ ..] = rest {
        let (part, after): (OsString, _) = match rest {
            [b'%', b'%', after @ ..] => ("%".into(), after),
            [b'%', b'p', after @ ..] => (process::id().to_string().into(), after),
            [b'%', b'h', after @ ..] => {
                (host().with_context(|| fault("has `%h`, and the host has no name"))?.into(), after)
            }
            [b'%', b'q', b'{', after @ ..] => {
                let end = after
                    .iter()
                    .position(|&byte| byte == b'}')
                    .with_context(|| fault("has `%q{` with no `}`"))?;
                let variable = OsStr::from_bytes(&after[..end]);
                let unset = || fault(&format!("needs the variable {}, which is not set", variable.display()));
                (env::var_os(variable).with_context(unset)?, &after[end + 1..])
            }
            _ => (OsString::from_vec(vec![*first]), after),
        };
        expanded.extend(part.into_vec());
        rest = after;
    }
    Ok(OsString::from_vec(expanded).into())
}

/// As in `rank 2` or `ranks 0 to 3, 8`. The ranks are in rising order.
pub fn spell_ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first} to {last}"),
        few => few.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}
