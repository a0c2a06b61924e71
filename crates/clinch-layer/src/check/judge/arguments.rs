//! Kernels: what their arguments name, and who set them.

use std::sync::Arc;

use clinch_model::handles::Kind;
use clinch_model::history::{Effect, Means};
use clinch_model::{Finding, Origin, Rule, Severity};
use smallvec::SmallVec;

use super::argument_races::Launchers;
use super::commands::{Started, Use};
use super::objects::{describe, noun, one};
use super::{Checker, Detail};
use crate::call;
use crate::check::thread::here;
use crate::os::interpose::memory::is_quarantined;
use crate::os::{maps, threads};

/// How many settings that their thread has not launched yet are remembered for one kernel.
const MOST_UNLAUNCHED: usize = 512;

/// How a parameter is passed, as far as the driver tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Memory,
    Sampler,
    Value,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub passing: Passing,
    pub effect: Effect,
}

pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
}

/// What an argument is set to.
#[derive(Clone, Copy)]
pub enum Bound {
    /// Bytes, which may be a handle if they are one word.
    Bytes {
        digest: u64,
        word: Option<usize>,
    },
    SvmPointer(usize),
}

/// An object that an argument names. `made` tells it from a later one at the same address.
#[derive(Clone, Copy)]
struct Named {
    kind: Kind,
    address: usize,
    made: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Argument {
    pub index: usize,
    digest: u64,
    pub set: Origin,
    /// How many calls had been made when the thread that set it was started.
    pub thread_birth: u64,
    named: Option<Named>,
    /// It points to ordinary host memory.
    is_wild: bool,
}

#[derive(Clone)]
pub struct Kernel {
    pub signature: Arc<Signature>,
    arguments: Vec<Argument>,
    unlaunched: Vec<Argument>,
    pub(super) launchers: Launchers,
    /// The SVM that it reaches indirectly.
    indirect: Vec<Argument>,
    /// It may reach any host memory.
    is_wild: bool,
}

impl Checker {
    pub fn kernel_created(&mut self, address: usize, signature: Arc<Signature>) {
        let arguments = vec![Argument::default(); signature.parameters.len()];
        let kernel = Kernel {
            signature,
            arguments,
            unlaunched: Vec::new(),
            launchers: Launchers::default(),
            indirect: Vec::new(),
            is_wild: false,
        };
        self.created(Kind::Kernel, address, Detail::Kernel(Box::new(kernel)));
    }

    pub fn kernel_cloned(&mut self, source: usize, address: usize) {
        let kernel = self.kernel(source).map(|kernel| Kernel {
            unlaunched: Vec::new(),
            launchers: Launchers::default(),
            ..kernel.clone()
        });
        self.created(
            Kind::Kernel,
            address,
            kernel.map_or(Detail::Nothing, |kernel| Detail::Kernel(Box::new(kernel))),
        );
    }

    pub(super) fn kernel(&mut self, address: usize) -> Option<&mut Kernel> {
        match &mut self.handles.get_mut(Kind::Kernel, address)?.detail {
            Detail::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    fn argument(&mut self, index: usize, passing: Passing, bound: Bound) -> Argument {
        let (digest, candidates): (_, &[_]) = match (bound, passing) {
            (Bound::SvmPointer(pointer), _) => {
                (pointer as u64, &[(Kind::Svm, self.svm_at(pointer).map_or(pointer, |(_, start)| start))])
            }
            (Bound::Bytes { digest, word: Some(word) }, Passing::Memory) => (digest, &[(Kind::Memory, word)]),
            (Bound::Bytes { digest, word: Some(word) }, Passing::Sampler | Passing::Unknown) => {
                (digest, &[(Kind::Memory, word), (Kind::Sampler, word)])
            }
            (Bound::Bytes { digest, .. }, _) => (digest, &[]),
        };
        let find = |&(kind, address): &(Kind, usize)| {
            Some(Named { kind, address, made: self.handles.get(kind, address)?.created.number })
        };
        let mut named = candidates.iter().filter_map(find).max_by_key(|named| named.made);
        if let Some(Named { kind, address, .. }) = named.filter(|it| self.is_dead(*it)) {
            // `malloc` may have given the same address to a block that the device can use too.
            let may_be_new = kind == Kind::Svm
                && self.has_system_svm
                && !is_quarantined(address)
                && !maps::is_unmapped(&(address..address + 1));
            if !may_be_new {
                let guess = (passing == Passing::Unknown)
                    .then_some("that the argument is a handle, and not a number");
                self.passed_if(kind, address, guess);
            }
            named = None;
        }
        let is_wild = named.is_none() && matches!(bound, Bound::SvmPointer(1..));
        Argument { index, digest, set: Origin::default(), thread_birth: threads::birth(), named, is_wild }
    }

    fn is_dead(&self, named: Named) -> bool {
        let handle = self.handles.get(named.kind, named.address);
        handle.is_none_or(|handle| handle.created.number != named.made || !handle.is_usable())
    }

    /// The program is about to set an argument.
    pub fn set_argument(&mut self, address: usize, index: usize, bound: Bound) {
        self.entered([]);
        self.recovered(address, Some(index));
        let Some(handle) = self.handles.get(Kind::Kernel, address) else { return };
        let Detail::Kernel(kernel) = &handle.detail else { return };
        let Some(&Parameter { passing, .. }) = kernel.signature.parameters.get(index) else { return };
        let before = kernel.arguments[index].named;
        let names_the_same = match (bound, before) {
            (Bound::Bytes { word, .. }, Some(named)) => word == Some(named.address) && !self.is_dead(named),
            (Bound::Bytes { word, .. }, None) => word.is_none() || passing == Passing::Value,
            (Bound::SvmPointer(_), _) => false,
        };
        // With one thread the place matters only if it names a new object, and a stack is dear.
        if names_the_same && handle.is_usable() && !threads::program_has_threads() {
            return;
        }
        self.passed(Kind::Kernel, address);
        let mut argument = self.argument(index, passing, bound);
        argument.set = here();
        let Some(kernel) = self.kernel(address) else { return };
        kernel.arguments[index] = argument;
        let own =
            kernel.unlaunched.iter().position(|it| it.index == index && it.set.thread == argument.set.thread);
        match own {
            Some(position) => kernel.unlaunched[position] = argument,
            None if kernel.unlaunched.len() < MOST_UNLAUNCHED => kernel.unlaunched.push(argument),
            None => {}
        }
    }

    /// The driver refused a value, or an extension set one, so what the argument names is not known.
    pub fn forget_argument(&mut self, address: usize, index: usize) {
        let Some(kernel) = self.kernel(address) else { return };
        kernel.unlaunched.retain(|argument| argument.set.thread != call::thread());
        kernel.arguments.iter_mut().skip(index).take(1).for_each(|argument| argument.named = None);
    }

    pub fn set_indirect(&mut self, address: usize, pointers: &[usize]) {
        let indirect = pointers.iter().map(|&it| Argument {
            set: here(),
            ..self.argument(usize::MAX, Passing::Memory, Bound::SvmPointer(it))
        });
        let indirect = indirect.collect();
        if let Some(kernel) = self.kernel(address) {
            kernel.indirect = indirect;
        }
    }

    pub fn set_system_svm(&mut self, address: usize, reaches_all: bool) {
        self.kernel(address).into_iter().for_each(|kernel| kernel.is_wild = reaches_all);
    }

    /// Whether a launch should pause first, to give a thread that shares the kernel time to show itself.
    pub fn launch_should_pause(&mut self) -> bool {
        self.attention.pause_is_due(call::stack())
    }

    pub(super) fn launch(&mut self, command: &mut Started, address: usize) {
        let Some(kernel) = self.kernel(address) else { return };
        let (thread, mut overwritten) = (command.origin.thread, Vec::new());
        kernel.unlaunched.retain(|own| {
            let now = &kernel.arguments[own.index];
            let racing = now.set.thread != thread && now.digest != own.digest;
            if own.set.thread == thread && racing {
                overwritten.push((*own, *now));
            }
            own.set.thread != thread
        });
        let effect = |argument: &Argument| {
            kernel.signature.parameters.get(argument.index).map_or(Effect::MayWrite, |it| it.effect)
        };
        let arguments = || kernel.arguments.iter().chain(&kernel.indirect);
        let mut named = SmallVec::<[_; 8]>::new();
        for argument in arguments() {
            if let Some(object) = argument.named {
                named.push((object, argument.index, argument.set, effect(argument)));
            }
        }
        if kernel.is_wild || arguments().any(|argument| argument.is_wild) {
            self.run_wild(command.stamp);
        }
        if threads::program_has_threads() {
            self.shared_launch(address, command.origin, &overwritten);
        }
        for &(named, index, set, effect) in &named {
            match self.handles.get(named.kind, named.address).map(|handle| &handle.detail) {
                _ if self.is_dead(named) => self.stale_argument(command, named, index, set),
                Some(Detail::Memory(memory)) => {
                    let effect = if memory.kernels_only_read { Effect::Read } else { effect };
                    self.use_store(command, Use::whole(memory, effect, Means::Kernel));
                }
                _ => {}
            }
        }
    }

    fn stale_argument(&mut self, command: &Started, named: Named, index: usize, set: Origin) {
        let handle = self.handles.get(named.kind, named.address).filter(|it| it.created.number == named.made);
        let what = one(handle.map_or(named.kind.noun(), noun));
        let label = if index == usize::MAX {
            "declared here".to_owned()
        } else {
            format!("set as argument {index} here")
        };
        let mut finding = Finding::new(
            Rule::UseAfterRelease,
            Severity::Error,
            format!("a kernel is launched with {what} that was released"),
        )
        .site(set.site("set", label))
        .why("a kernel holds no reference to its arguments; only a launch does")
        .fix("release it after the last launch, or set the argument again");
        finding.sites.extend(
            handle
                .and_then(|it| it.released)
                .map(|it| it.site("released", "its last reference is released here")),
        );
        finding.object = handle.map(describe);
        self.report(finding.site(command.origin.site("used", "launched here")));
    }
}
