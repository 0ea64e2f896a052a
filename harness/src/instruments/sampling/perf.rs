//! Takes samples through perf-event, and unwinds the top of the stack that each holds. That needs no frame pointers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder,
    UnwinderNative,
};
use object::{Object, ObjectSection};
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag, Sampler};
use process::accounts::{self, Mapping};

use super::{Hits, PERIOD};

/// Room for 25 ms of samples, and the most that an ordinary user may lock for each core.
const BUFFER_BYTES: usize = 1 << 19;
const STACK_BYTES: u32 = 4096;
const MOST_FRAMES: usize = 64;
/// The kernel's numbers for the frame, stack and instruction pointers; or for the frame pointer, link register and stack pointer.
const REGISTERS: [u8; 3] = if cfg!(target_arch = "x86_64") { [6, 7, 8] } else { [29, 30, 31] };

/// A process and its descendants.
pub struct Family {
    root: i32,
    members: HashMap<i32, Member>,
}

#[derive(Default)]
struct Member {
    threads: HashMap<i32, Sampler>,
    space: AddressSpace,
}

#[derive(Default)]
struct AddressSpace {
    /// As they were when the process was last seen alive.
    files: Vec<Mapping>,
    /// The starts of those that the unwinder has been told of.
    known: HashSet<u64>,
    unwinder: UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

fn sampler(thread: i32) -> Result<Sampler> {
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.observe_pid(thread).sample_period(PERIOD as u64).enabled(true);
    builder.sample(SampleFlag::IP | SampleFlag::REGS_USER | SampleFlag::STACK_USER).sample_stack_user(STACK_BYTES);
    builder.sample_regs_user(REGISTERS.iter().map(|number| 1 << number).sum());
    let sampler = builder.build().and_then(|counter| counter.sampled(BUFFER_BYTES));
    sampler.context("sampling is not permitted; run `sysctl kernel.perf_event_paranoid=2`")
}

impl Family {
    pub fn attach(root: i32) -> Result<Family> {
        // A short program may have ended already, and then has no samples.
        let has_ended = |error: &anyhow::Error| {
            error.downcast_ref::<std::io::Error>().is_some_and(|it| it.raw_os_error() == Some(libc::ESRCH))
        };
        let threads = match sampler(root) {
            Err(error) if has_ended(&error) => HashMap::new(),
            sampler => [(root, sampler?)].into(),
        };
        let member = Member { threads, ..Member::default() };
        Ok(Family { root, members: [(root, member)].into() })
    }

    /// Adds the samples so far to `hits`, and attaches to new threads and processes.
    pub fn fetch(&mut self, hits: &mut Hits) {
        let living = accounts::family(self.root);
        living.iter().for_each(|pid| _ = self.members.entry(*pid).or_default());
        for (pid, Member { threads, space }) in &mut self.members {
            space.update(accounts::mappings(*pid));
            for sampler in threads.values_mut() {
                while let Some(record) = sampler.next_record() {
                    let Ok(Record::Sample(sample)) = record.parse_record() else { continue };
                    let registers = sample.regs_user().and_then(|all| all.regs.first_chunk().copied());
                    if let Some((address, registers)) = sample.ip().zip(registers) {
                        let frames = space.unwind(address, registers, sample.stack_user().unwrap_or_default());
                        *hits.entry(frames).or_default() += 1;
                    }
                }
            }
            let running = accounts::threads(*pid);
            threads.retain(|thread, _| running.contains(thread));
            let new: Vec<i32> = running.into_iter().filter(|thread| !threads.contains_key(thread)).collect();
            threads.extend(new.into_iter().filter_map(|thread| Some((thread, sampler(thread).ok()?))));
        }
        self.members.retain(|pid, _| living.contains(pid));
    }
}

impl AddressSpace {
    fn update(&mut self, mut files: Vec<Mapping>) {
        files.retain(|mapping| mapping.path.starts_with('/') || mapping.path == "[vdso]");
        // After `exec`, other files may lie where the known ones did.
        let is_gone = |known: &Mapping| self.known.contains(&known.range.start) && !files.contains(known);
        match () {
            () if files.is_empty() => {}
            () if self.files.iter().any(is_gone) => *self = AddressSpace { files, ..AddressSpace::default() },
            () => self.files = files,
        }
    }

    /// The frames of a sample, for as far as its copy of the `stack` reaches.
    fn unwind(&mut self, address: u64, [frame, second, third]: [u64; 3], stack: &[u8]) -> Vec<(Arc<str>, u64)> {
        let (top, place) = if cfg!(target_arch = "x86_64") { (second, third) } else { (third, second) };
        let mut registers = UnwindRegsNative::new(place, top, frame);
        let mut read = |address: u64| {
            let word = address.checked_sub(top).and_then(|offset| stack.get(offset as usize..)?.first_chunk());
            word.map(|bytes| u64::from_ne_bytes(*bytes)).ok_or(())
        };
        let (mut frames, mut next) = (Vec::new(), Some(FrameAddress::from_instruction_pointer(address)));
        while let Some(at) = next.filter(|_| frames.len() < MOST_FRAMES) {
            let address = at.address_for_lookup();
            let Some(mapping) = self.files.iter().find(|mapping| mapping.range.contains(&address)) else { break };
            frames.push((mapping.path.as_str().into(), address - mapping.range.start + mapping.offset));
            if self.known.insert(mapping.range.start) {
                module(mapping, address).into_iter().for_each(|module| self.unwinder.add_module(module));
            }
            let caller = self.unwinder.unwind_frame(at, &mut registers, &mut self.cache, &mut read);
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
        if frames.is_empty() {
            frames.push(("generated code".into(), 0));
        }
        frames
    }
}

/// The tables for unwinding through the file of `mapping`, which has code at `address`.
fn module(mapping: &Mapping, address: u64) -> Option<Module<Vec<u8>>> {
    let bytes = layout::binary::bytes(mapping.path.as_ref()).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let offset = address - mapping.range.start + mapping.offset;
    let in_file = file.sections().find_map(|section| {
        let (start, size) = section.file_range()?;
        (start..start + size).contains(&offset).then(|| offset - start + section.address())
    })?;
    let range = |name| file.section_by_name(name).map(|it| it.address()..it.address() + it.size());
    let data = |name| file.section_by_name(name).and_then(|it| Some(it.data().ok()?.to_vec()));
    let sections = ExplicitModuleSectionInfo {
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..ExplicitModuleSectionInfo::default()
    };
    Some(Module::new(mapping.path.clone(), mapping.range.clone(), address.checked_sub(in_file)?, sections))
}
