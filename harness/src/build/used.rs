//! Holds what each side's processes really used against what was built for it.
//!
//! A side must run its own version of whatever the sides have two of, and both must have whatever there is one of.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flagcost_reports::model::{Side, Sides, on_side};

use super::{Built, revision};
use crate::executable::{Executable, Used};
use crate::plan::Plan;
use layout::binary::{self, code_digest};

/// Where a project keeps the packages that Python's installers copy from it.
const SOURCE_FOLDERS: [&str; 4] = ["", "src", "python", "lib"];

/// Both sides of one executable, once they have run.
pub struct Witnessed<'a> {
    pub plan: &'a Plan,
    pub built: &'a Sides<Built>,
    pub executables: &'a Sides<Executable>,
    /// Empty where the system does not tell.
    pub used: &'a Sides<Used>,
}

impl Witnessed<'_> {
    /// Why the sides did not differ as they were said to, and what to do about it.
    pub fn doubt(&self) -> Option<String> {
        let has_revision = self.built.off.checkout.is_some();
        let working = has_revision.then(|| revision::top(&self.plan.build.directory).ok()).flatten();
        let of_side = |side: Side| {
            let doubt = self.ignored_preload(side).or_else(|| self.foreign_library(side));
            let doubt = doubt.or_else(|| self.foreign_source(side, working.as_ref()?))?;
            Some(format!("{}, {doubt}", on_side(self.plan.labels().as_ref(), side)))
        };
        let doubt = Side::BOTH.into_iter().find_map(of_side).or_else(|| self.shared_product());
        doubt.or_else(|| self.unshared_data(working.as_ref()?)).or_else(|| self.unswitched())
    }

    fn ignored_preload(&self, side: Side) -> Option<String> {
        let (own, other) = (&self.used[side].ignored_preloads, &self.used[side.other()].ignored_preloads);
        // One that the whole system asks for in vain is no part of the flag.
        let library = own.difference(other).next()?;
        Some(format!(
            "the loader ignored the preload {library}. Check that it is there, and is a library for this machine"
        ))
    }

    /// A library that the side has a version of, which is not the other side's, was taken from elsewhere.
    fn foreign_library(&self, side: Side) -> Option<String> {
        let folders = |side: Side| self.built[side].own_folders.iter().chain(&self.built[side].checkout);
        let is_own = |path: &Path| folders(side).any(|folder| path.starts_with(real(folder)));
        let (own, foreign): (Vec<&PathBuf>, Vec<_>) = self.used[side].libraries.iter().partition(|path| is_own(path));
        let built = Sides::new(|side| {
            let files = folders(side).flat_map(|folder| binary::files(folder).map(move |file| (file, folder)));
            files.filter(|(file, _)| Used::library_name(file).is_some()).collect::<Vec<_>>()
        });
        foreign.into_iter().find_map(|loaded| {
            let is_alike = |path: &Path| Used::library_name(path) == Used::library_name(loaded);
            let version = |side: Side| built[side].iter().find(|(file, _)| is_alike(file));
            let digest = |side: Side| version(side).and_then(|(file, folder)| code_digest(file, folder));
            let (mine, folder) = version(side).filter(|_| !own.iter().any(|path| is_alike(path)))?;
            let differs = digest(side) != digest(side.other()) && digest(side) != code_digest(loaded, folder);
            differs.then(|| format!(
                "{} was loaded in place of the side's own {}. Take its folder out of LD_LIBRARY_PATH, or put the side's own first",
                loaded.display(),
                mine.file_name().unwrap_or_default().display()
            ))
        })
    }

    /// A revision's side read the working tree's version of a file, or either side an installed one.
    fn foreign_source(&self, side: Side, working: &Path) -> Option<String> {
        let (built, used) = (&self.built[side], &self.used[side]);
        let root = built.checkout.as_deref().unwrap_or(working);
        let project = root.join(real(&self.plan.build.directory).strip_prefix(working).ok()?);
        // A file that the command names is an input that both sides are meant to share.
        let words = self.executables[side].arguments.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>();
        let is_named = |file: &Path| words.iter().any(|word| word.contains(&*file.to_string_lossy()));
        let is_ignored = |inside: &Path| self.built.off.ignored.iter().any(|entry| inside.starts_with(entry));
        let mut files = used.opened.iter().map(|file| source_of(file)).chain(used.libraries.iter().cloned());
        files.find_map(|file| {
            let text = file.to_string_lossy();
            let (own, remedy) = match (text.rsplit_once("-packages/"), file.strip_prefix(working)) {
                (Some((_, inside)), _) => {
                    let mut places = SOURCE_FOLDERS.iter().map(|folder| project.join(folder).join(inside));
                    (places.find(|own| own.is_file())?, "Put the sources first, by a relative path such as PYTHONPATH=src")
                }
                // An extension that was built in place lies among the sources, and is ignored by itself.
                (None, Ok(inside)) if !is_ignored(inside) || built.ignored.iter().any(|entry| inside == Path::new(entry) && used.libraries.contains(&file)) => (
                    root.join(inside),
                    "An editable install or an absolute path leads there. Use a relative one, such as PYTHONPATH=src, and build with --build",
                ),
                _ => return None,
            };
            let differs = file.is_file() && !file.starts_with(working.join(".git")) && !is_named(&file) && own != file && binary::digest(&own).ok() != binary::digest(&file).ok();
            differs.then(|| format!("{text} was used in place of the side's own version. {remedy}"))
        })
    }

    /// Both builds wrote one library, so the later replaced the earlier.
    fn shared_product(&self) -> Option<String> {
        let Sides { off, on } = self.built;
        let is_new = |path: &&PathBuf| {
            let written = path.metadata().and_then(|file| file.modified());
            written
                .is_ok_and(|time| off.built_during.iter().chain(&on.built_during).any(|during| during.contains(&time)))
        };
        let mut shared = self.used.off.libraries.intersection(&self.used.on.libraries);
        let library = shared.find(is_new).filter(|_| off.folder != on.folder)?;
        // Otherwise the next run would find nothing to build, and would not see this.
        [off, on].into_iter().for_each(|built| _ = std::fs::remove_dir_all(&built.folder));
        Some(format!("both sides load {}, which their builds write. Build it into {{dir}}", library.display()))
    }

    /// The working tree's side read what git ignores, and the revision has no such thing.
    fn unshared_data(&self, working: &Path) -> Option<String> {
        let base = self.built.off.checkout.as_ref().filter(|_| self.built.on.checkout.is_none())?;
        let uses = |side: Side, entry: &Path| {
            let opened = self.used[side].opened.iter().map(|file| source_of(file));
            opened
                .chain(self.used[side].libraries.iter().cloned())
                .chain([self.executables[side].path.clone()])
                .any(|file| file.starts_with(entry))
        };
        let is_unshared = |entry: &&String| {
            let path = working.join(entry);
            !base.join(entry).exists() && uses(Side::On, &path) && !uses(Side::Off, &path)
        };
        let entry = self.built.off.ignored.iter().find(is_unshared)?;
        Some(format!(
            "the change reads {entry}, which git ignores and the base lacks, since it may have been built. Make it with --build, or name it by an absolute path"
        ))
    }

    /// The values reach only the build, and that made the same of both.
    fn unswitched(&self) -> Option<String> {
        let Plan { sides, work, .. } = self.plan;
        let only_values = sides.off == crate::plan::Variant { value: sides.off.value.clone(), ..sides.on.clone() };
        let reaches_command = work.programs.iter().any(|program| program.mentions("{flag}"));
        if !only_values || reaches_command {
            return None;
        }
        let made = Sides::new(|side| {
            let folder = real(&self.built[side].folder);
            let digest = |file: PathBuf| {
                let is_read = self.used[side].opened.contains(&file);
                code_digest(&file, &folder).or_else(|| binary::digest(&file).ok().filter(|_| is_read))
            };
            binary::files(&folder).filter_map(digest).collect::<BTreeSet<u64>>()
        });
        (!made.off.is_empty() && made.off == made.on).then(|| {
            "the two values build the same code, so the option is not switched. Check its spelling in --build".into()
        })
    }
}

/// `path` as the system names it.
fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// The source that a file stands for. Python opens what it has cached, and not that.
fn source_of(file: &Path) -> PathBuf {
    let cached = file.parent().filter(|folder| folder.ends_with("__pycache__")).zip(file.file_name());
    cached.map_or(file.to_owned(), |(folder, name)| {
        folder.with_file_name(name.to_string_lossy().split('.').next().unwrap_or_default()).with_extension("py")
    })
}
