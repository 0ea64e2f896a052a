//! What the compiler read in a build, from its dependency files: source files, and variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::Artifact;

use super::cargo::Messages;

#[derive(Default)]
pub struct Sources {
    pub files: BTreeSet<PathBuf>,
    /// Those that `env!`, `option_env!` or a build script read.
    pub variables: BTreeSet<String>,
}

impl Sources {
    /// Paths in dependency files are relative to the workspace's `root`.
    pub fn of(messages: &Messages, root: &Path) -> Sources {
        let mut sources = Sources::default();
        for artifact in &messages.artifacts {
            let Some(text) = dependency_file(artifact).and_then(|file| std::fs::read_to_string(file).ok()) else {
                // Without one, any source of the package may have been read.
                let folder = artifact.manifest_path.parent().map_or(root, |folder| folder.as_std_path());
                let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| {
                    entry.depth() == 0 || !["target", ".git"].map(Some).contains(&entry.file_name().to_str())
                });
                sources.files.extend(
                    entries
                        .flatten()
                        .map(walkdir::DirEntry::into_path)
                        .filter(|path| path.extension() == Some("rs".as_ref())),
                );
                continue;
            };
            for line in text.lines() {
                match line.strip_prefix("# env-dep:") {
                    Some(variable) => sources.variables.extend(variable.split('=').next().map(String::from)),
                    None => {
                        sources.files.extend(line.strip_suffix(':').map(|path| root.join(path.replace("\\ ", " "))))
                    }
                }
            }
        }
        for script in &messages.scripts {
            let printed = std::fs::read_to_string(script.out_dir.with_file_name("output")).unwrap_or_default();
            sources.variables.extend(
                printed.lines().filter_map(|line| Some(line.split_once("rerun-if-env-changed=")?.1.to_owned())),
            );
        }
        sources
    }
}

/// The `.d` file that rustc wrote beside the artifact.
pub fn dependency_file(artifact: &Artifact) -> Option<PathBuf> {
    artifact.filenames.iter().find_map(|file| {
        let file = artifact
            .executable
            .as_ref()
            .and_then(|path| super::cargo::compiled_file(path.as_std_path()))
            .unwrap_or_else(|| file.clone().into());
        let stem = file.file_stem()?.to_str()?;
        let name = match file.parent()?.file_name()?.to_str()?.rsplit_once('-') {
            // A build script is renamed, and its folder has the hash.
            Some((_, hash)) if artifact.target.is_custom_build() => format!("{}-{hash}", stem.replace('-', "_")),
            _ if artifact.executable.is_some() => stem.to_owned(),
            _ => stem.strip_prefix("lib")?.to_owned(),
        };
        // The files that cargo itself writes beside its products have no line for each source.
        [file.with_file_name("deps").join(&name), file.with_file_name(&name)]
            .map(|stem| stem.with_extension("d"))
            .into_iter()
            .find(|file| std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(|line| line.ends_with(':'))))
    })
}
