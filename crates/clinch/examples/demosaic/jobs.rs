//! Where each result goes: never onto an input, nor onto another result.

use crate::Result;
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

pub struct Job {
    /// `None` for the test chart.
    pub input: Option<PathBuf>,
    pub output: PathBuf,
}

/// Names the results, and makes their folder.
pub fn plan(inputs: &[PathBuf], output: &Path) -> Result<Vec<Job>> {
    let is_one_file =
        output.extension().is_some_and(|end| end.eq_ignore_ascii_case("png")) && !output.is_dir();
    if is_one_file && inputs.len() > 1 {
        return Err(format!("{} results do not fit in one file; give --output a folder", inputs.len()).into());
    }
    let folder = output.parent().filter(|_| is_one_file).unwrap_or(output);
    fs::create_dir_all(folder).map_err(|error| {
        format!("cannot make the folder {}: {error}; choose another with --output", folder.display())
    })?;

    let protected: HashSet<_> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
    let is_input = |path: &Path| path.canonicalize().is_ok_and(|path| protected.contains(&path));
    if is_one_file {
        if is_input(output) {
            return Err(format!("{} is the input; choose another --output", output.display()).into());
        }
        return Ok(vec![Job { input: inputs.first().cloned(), output: output.into() }]);
    }

    // In lower case, because some file systems do not tell the cases apart.
    let mut taken = HashSet::new();
    let mut job = |input: Option<&PathBuf>| {
        let stem =
            input.and_then(|path| path.file_stem()).map_or("chart".into(), |stem| stem.to_string_lossy());
        let (mut name, mut count) = (format!("{stem}-rgb.png"), 1);
        while !taken.insert(name.to_lowercase()) || is_input(&folder.join(&name)) {
            count += 1;
            name = format!("{stem}-rgb-{count}.png");
        }
        Job { input: input.cloned(), output: folder.join(name) }
    };
    Ok(if inputs.is_empty() { vec![job(None)] } else { inputs.iter().map(Some).map(job).collect() })
}
