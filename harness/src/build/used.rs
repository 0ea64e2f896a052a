//! Holds what each side's processes really used against what was built for it.
//!
//! A side must run its own version of whatever the sides have two of, and both must have whatever there is one of.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flagcost_reports::model::{Side, Sides, on_side};

use super::{Built, command_line, ignored, revision};
use crate::executable::{Executable, Used};
use crate::plan::Plan;
use layout::binary::{self, code_digest, symbols::Traits};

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
            let doubt = doubt.or_else(|| self.unloaded_extension(side));
            let doubt = doubt.or_else(|| self.foreign_source(side, working.as_ref()?))?;
            Some(format!("{}, {doubt}", on_side(self.plan.labels().as_ref(), side)))
        };
        let doubt = Side::BOTH
            .into_iter()
            .find_map(of_side)
            .or_else(|| self.shared_product())
            .or_else(|| self.lost_environment());
        let of_data = |working: &Path| self.unshared_data(working).or_else(|| self.derived_data(working));
        doubt.or_else(|| of_data(working.as_ref()?)).or_else(|| self.unswitched())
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

    /// Cargo built the flag into a Python extension, and the command ran neither that nor a program of the package.
    fn unloaded_extension(&self, side: Side) -> Option<String> {
        let (built, used) = (&self.built[side], &self.used[side]);
        let library = &built
            .extension
            .as_ref()
            .filter(|_| self.plan.sides.on.needs_cargo() && !used.programs.is_empty())?
            .library;
        built.products(&self.executables[side], Some(used)).is_empty().then(|| format!(
            "the command does not import the extension `{}` that was built. Run code that does, and add to PYTHONPATH without replacing it",
            library.file_stem().unwrap_or_default().display()
        ))
    }

    /// A revision's side read the working tree's version of a file, or either side an installed one.
    fn foreign_source(&self, side: Side, working: &Path) -> Option<String> {
        let used = &self.used[side];
        let roots = self.built.map(|built| built.checkout.as_deref().unwrap_or(working));
        let project = real(&self.plan.build.directory).strip_prefix(working).ok()?.to_owned();
        let files: BTreeSet<PathBuf> =
            used.opened.iter().map(|file| source_of(file)).chain(used.libraries.iter().cloned()).collect();
        let differ = |one: &Path, other: &Path| binary::digest(one).ok() != binary::digest(other).ok();
        // An installed copy of a file has the same end to its path. Chance gives that too, so the file must have changed.
        let installed_from = |file: &Path| {
            let starts = file.ancestors().skip(1).filter(|start| !start.join("__init__.py").exists());
            let mut places = starts.flat_map(|start| SOURCE_FOLDERS.map(|folder| (start, project.join(folder))));
            places.find_map(|(start, folder)| {
                let (end, is_of_python) =
                    (file.strip_prefix(start).ok()?, start.to_string_lossy().ends_with("-packages"));
                let own = roots.map(|root| root.join(&folder).join(end));
                let is_telling = end.components().count() > 1 || file.extension().is_some_and(|ending| ending == "py");
                let is_unused = is_telling && own[side].is_file() && !files.contains(&own[side]);
                (is_unused && (is_of_python || differ(&own.off, &own.on))).then(|| own[side].clone())
            })
        };
        let is_of_the_project = |inside: &Path, file: &PathBuf| {
            // An extension that was built in place lies among the sources, and is ignored by itself.
            let is_extension = |entry: &String| inside == Path::new(entry) && used.libraries.contains(file);
            !inside.starts_with(".git")
                && !inside.ancestors().any(|folder| working.join(folder).join("pyvenv.cfg").exists())
                && self.built.off.ignored.iter().all(|entry| !inside.starts_with(entry) || is_extension(entry))
        };
        // A file that the command names is an input that both sides are meant to share.
        let is_named = |file: &Path| {
            self.executables[side]
                .arguments
                .iter()
                .any(|word| word.to_string_lossy().contains(&*file.to_string_lossy()))
        };
        files.iter().filter(|file| file.is_file() && !is_named(file)).find_map(|file| {
            let (own, remedy) = match file.strip_prefix(working) {
                Ok(inside) if is_of_the_project(inside, file) => (
                    roots[side].join(inside),
                    "An editable install or an absolute path leads there. Use a relative one, such as PYTHONPATH=src, and build with --build",
                ),
                // What a side has built or installed for itself is its own, whatever it is made of.
                _ if self.built[side].own_folders.iter().chain(&self.built[side].checkout).any(|own| file.starts_with(real(own))) => return None,
                _ => (installed_from(file)?, "Put the sources first, by a relative path such as PYTHONPATH=src"),
            };
            (own != *file && differ(&own, file)).then(|| format!("{} was used in place of the side's own version. {remedy}", file.display()))
        })
    }

    /// A program that the command names did not get the environment, and so not the flag that is in it.
    fn lost_environment(&self) -> Option<String> {
        let (Sides { off, on }, used, executable) = (&self.plan.sides, &self.used.on, &self.executables.on);
        let is_preload = off.preload != on.preload || off.env.get("LD_PRELOAD") != on.env.get("LD_PRELOAD");
        let is_unseen = |program: &PathBuf| {
            let is_seen = used.programs.iter().any(|seen| seen.file_name() == program.file_name());
            // A static program gets the variables, and has no loader to tell of that.
            !is_seen && Traits::read(program).is_some_and(|traits| traits.dynamic || is_preload)
        };
        let is_told =
            !used.programs.is_empty() && (is_preload || (off.env != on.env && !executable.launcher.is_empty()));
        let program = command_line::programs(executable).into_iter().find(is_unseen).filter(|_| is_told)?;
        Some(format!(
            "the flag does not reach {}. It is linked statically, or its environment is cleared",
            program.display()
        ))
    }

    /// Both builds wrote one program or library, so the later replaced the earlier.
    fn shared_product(&self) -> Option<String> {
        let Sides { off, on } = self.built;
        let is_new = |path: &&PathBuf| {
            let written = path.metadata().and_then(|file| file.modified());
            written
                .is_ok_and(|time| off.built_during.iter().chain(&on.built_during).any(|during| during.contains(&time)))
        };
        let run = Sides::new(|side| self.used[side].code(&self.executables[side]));
        let file = run.off.intersection(&run.on).find(is_new).filter(|_| off.folder != on.folder)?;
        // Otherwise the next run would find nothing to build, and would not see this.
        [off, on].into_iter().for_each(|built| _ = std::fs::remove_dir_all(&built.folder));
        Some(format!("both sides run {}, which their builds write. Build it into {{dir}}", file.display()))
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
            "the change reads {entry}, which git ignores and the base lacks, since it is large or may have been built. Make it with --build, or name it by an absolute path"
        ))
    }

    /// Nothing is built, and the base reads the working tree's ignored data and nothing that changed. So the change may be in that data.
    fn derived_data(&self, working: &Path) -> Option<String> {
        let is_unbuilt = self.built.on.checkout.is_none() && self.built.on.commands.is_empty();
        let base = self.built.off.checkout.as_ref().filter(|_| is_unbuilt)?;
        let files = self.used.off.opened.iter().map(|file| source_of(file)).chain([real(&self.executables.off.path)]);
        let read: Vec<PathBuf> =
            files.filter(|file| file.is_file()).filter_map(|file| Some(file.strip_prefix(base).ok()?.into())).collect();
        let copy = read.iter().find(|file| ignored::is_copy(&base.join(file)))?;
        let has_changed =
            |file: &PathBuf| binary::digest(&base.join(file)).ok() != binary::digest(&working.join(file)).ok();
        let is_harmless = || {
            revision::only_sources_changed(working, self.plan.sides.off.revision.as_deref().unwrap_or_default(), None)
        };
        (!read.iter().any(has_changed) && !is_harmless()).then(|| format!(
            "the base reads nothing that changed, but reads the working tree's {}, which git ignores. If that is generated, make it with --build or --prepare. If not, name it by an absolute path",
            copy.display()
        ))
    }

    /// The values reach only the build, and that made the same of both.
    fn unswitched(&self) -> Option<String> {
        let Plan { sides, work, .. } = self.plan;
        let only_values = sides.off == crate::plan::Variant { value: sides.off.value.clone(), ..sides.on.clone() };
        // The name of a file that the output goes to changes no work.
        let is_passed = |line: &String| {
            line.split('>')
                .enumerate()
                .any(|(at, part)| part.split_whitespace().skip(at.min(1)).any(|word| word.contains("{flag}")))
        };
        let reaches_command = work.programs.iter().flat_map(|program| program.lines()).any(is_passed);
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
            "the two values build the same code, so the option is not switched. Check its spelling in --build, and that no older objects are reused".into()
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
