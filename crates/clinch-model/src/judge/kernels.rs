//! Kernels: what their arguments name, and who set them.

use std::sync::Arc;

use clinch_sys::CL_INVALID_ARG_SIZE;
use smallvec::SmallVec;

use super::Judge;
use super::commands::NewCommand;
use super::kernel_arg_race::Launchers;
use super::objects::Detail;
use super::uses::Use;
use super::usm::Likely;
use crate::command::{Grid, IndirectList, Setting, UsmKind};
use crate::handles::Kind;
use crate::history::{AccessKind, Effect};
use crate::limits::MOST_UNLAUNCHED;
use crate::{Origin, trial};

/// The index of an argument that stands for memory which the kernel reaches indirectly.
pub const NO_INDEX: usize = usize::MAX;

/// How a parameter is passed, as far as the driver tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    /// As a memory object or a pointer.
    Memory,
    /// As a sampler.
    Sampler,
    /// By value, or as a size of local memory.
    Value,
    /// The driver does not tell.
    Unknown,
}

/// One parameter of a kernel.
#[derive(Clone, Copy)]
pub struct Parameter {
    /// How it is passed.
    pub passing: Passing,
    /// What the kernel does to the memory that it names.
    pub effect: Effect,
    /// The bytes of what it points to, unless that is not known or is `volatile`.
    pub element: Option<usize>,
    /// Whether that is a vector of three or a struct, which a host program may well lay out in fewer bytes.
    pub has_padding: bool,
}

/// How a parameter is declared, as far as the driver and the source tell.
#[derive(Clone, Default)]
pub struct Declaration {
    /// Its name, or nothing.
    pub name: String,
    /// Its type, as in `float4*`, or nothing.
    pub type_name: String,
    /// The bytes of its type, or for a pointer, of what it points to.
    pub size: Option<usize>,
    /// Whether it is a pointer that the kernel uses only with subscripts.
    pub is_plain_array: bool,
    /// Whether every work item certainly uses the element with its own number.
    pub is_always_used: bool,
}

/// A kernel function.
#[derive(Default)]
pub struct Signature {
    /// Its name.
    pub name: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// One for each of them.
    pub declarations: Vec<Declaration>,
    /// Stands for the build of its program.
    pub build: u64,
    /// For trials only: what that program is built from, for each of its devices.
    pub code: Vec<(usize, trial::Code)>,
    /// For trials only: whether that program may have variables that keep their values from one launch to the next.
    pub has_variables: bool,
}

impl Signature {
    /// What reports call a parameter: its name, or else its number.
    pub(super) fn parameter_name(&self, index: usize) -> String {
        let name = self.declarations.get(index).map(|it| &it.name).filter(|name| !name.is_empty());
        name.map_or_else(|| format!("argument {index}"), |name| format!("`{name}`"))
    }

    /// The same with its type, as in `int n`.
    pub(super) fn declaration(&self, index: usize) -> String {
        match self.declarations.get(index) {
            Some(Declaration { name, type_name, .. }) if !name.is_empty() => format!("`{type_name} {name}`"),
            _ => self.parameter_name(index),
        }
    }
}

/// What an argument is set to.
#[derive(Clone, Copy)]
pub enum ArgumentValue {
    /// Bytes, which may be a handle if they are one word.
    Bytes {
        /// A hash of them, to tell whether two threads set the same value.
        digest: u64,
        /// That word.
        word: Option<usize>,
        /// How many there are.
        size: usize,
    },
    /// A pointer.
    Pointer(usize),
}

/// An object that an argument names. `made` tells it from a later one at the same address.
#[derive(Clone, Copy)]
pub struct Named {
    pub kind: Kind,
    pub address: usize,
    pub made: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Argument {
    pub index: usize,
    digest: u64,
    pub set: Origin,
    /// How many calls had been made when the thread that set it was started.
    pub thread_birth: u64,
    pub named: Option<Named>,
    /// Whether it was ever set.
    pub is_set: bool,
    /// Its value, if it is a pointer. If that names no object, it points to ordinary host memory.
    pub pointer: Option<usize>,
}

#[derive(Clone)]
pub struct Kernel {
    pub signature: Arc<Signature>,
    /// The same name, in a form that costs a launch nothing to copy.
    name: &'static str,
    pub(super) arguments: Vec<Argument>,
    /// The value of each that is known. They are kept only for trials.
    pub(super) values: Vec<Option<trial::Argument>>,
    unlaunched: Vec<Argument>,
    pub(super) launchers: Launchers,
    /// The memory that it reaches through pointers which it finds in other memory.
    indirect: Vec<(IndirectList, Argument)>,
    /// The kinds of USM of which it may reach any allocation in that way.
    any_usm: SmallVec<[UsmKind; 3]>,
    /// It may reach any host memory.
    is_opaque: bool,
}

/// An argument that names an object, as a launch finds it.
#[derive(Clone, Copy)]
pub struct Given {
    pub named: Named,
    pub index: usize,
    pub set: Origin,
    pub pointer: Option<usize>,
    pub parameter: Parameter,
}

/// All the memory that a launch may use.
#[derive(Clone)]
pub struct Reach {
    pub name: &'static str,
    pub given: SmallVec<[Given; 4]>,
    pub any_usm: SmallVec<[UsmKind; 3]>,
    pub is_opaque: bool,
}

impl Kernel {
    /// Each setting that a thread has not yet launched, with the other thread's that has replaced it.
    #[inline]
    pub(super) fn overwritten(&self, thread: u32) -> Vec<(Argument, Argument)> {
        let own = self.unlaunched.iter().filter(|own| own.set.thread == thread);
        own.map(|own| (own, &self.arguments[own.index]))
            .filter(|(own, now)| now.set.thread != thread && now.digest != own.digest)
            .map(|(own, now)| (*own, *now))
            .collect()
    }

    /// A thread launches its own settings, and those that others have made for it.
    #[inline]
    fn note_launch(&mut self, thread: u32) {
        let Kernel { unlaunched, arguments, .. } = self;
        if unlaunched.iter().all(|it| it.set.thread == thread) {
            return unlaunched.clear();
        }
        let own: Vec<_> = unlaunched.iter().filter(|it| it.set.thread == thread).map(|it| it.index).collect();
        let is_for_it =
            |it: &Argument| !own.contains(&it.index) && arguments[it.index].set.number == it.set.number;
        unlaunched.retain(|it| it.set.thread != thread && !is_for_it(it));
    }

    #[inline]
    pub(super) fn reach(&self) -> Reach {
        let mut reach = Reach {
            name: self.name,
            given: SmallVec::new(),
            any_usm: self.any_usm.clone(),
            is_opaque: self.is_opaque,
        };
        let found_in_memory = Parameter {
            passing: Passing::Memory,
            effect: Effect::MayWrite,
            element: None,
            has_padding: false,
        };
        for &Argument { index, set, named, pointer, .. } in
            self.arguments.iter().chain(self.indirect.iter().map(|it| &it.1))
        {
            match named {
                Some(named) => {
                    let parameter = self.signature.parameters.get(index).copied().unwrap_or(found_in_memory);
                    reach.given.push(Given { named, index, set, pointer, parameter });
                }
                None => reach.is_opaque |= pointer.is_some(),
            }
        }
        reach
    }
}

impl Judge {
    /// The current call has made a kernel.
    pub fn kernel_created(&mut self, address: usize, signature: Arc<Signature>) {
        let arguments = vec![Argument::default(); signature.parameters.len()];
        let name =
            self.kernel_names.get(&*signature.name).copied().unwrap_or_else(|| signature.name.clone().leak());
        self.kernel_names.insert(name);
        let kernel = Kernel {
            name,
            signature,
            arguments,
            values: Vec::new(),
            unlaunched: Vec::new(),
            launchers: Launchers::default(),
            indirect: Vec::new(),
            any_usm: SmallVec::new(),
            is_opaque: false,
        };
        self.add_handle(Kind::Kernel, address, Detail::Kernel(Box::new(kernel)));
    }

    /// The current call has copied the kernel `source`, with its arguments.
    pub fn kernel_cloned(&mut self, source: usize, address: usize) {
        let kernel = self.kernel(source).map(|kernel| Kernel {
            unlaunched: Vec::new(),
            launchers: Launchers::default(),
            ..kernel.clone()
        });
        self.add_handle(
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

    pub(super) fn argument(&mut self, index: usize, passing: Passing, value: ArgumentValue) -> Argument {
        let (digest, candidates): (_, &[_]) = match (value, passing) {
            (ArgumentValue::Pointer(pointer), _) => (
                pointer as u64,
                &[(Kind::Pointer, self.allocation_at(pointer).map_or(pointer, |(_, start)| start))],
            ),
            (ArgumentValue::Bytes { digest, word: Some(word), .. }, Passing::Memory) => {
                (digest, &[(Kind::Memory, word)])
            }
            (ArgumentValue::Bytes { digest, word: Some(word), .. }, Passing::Sampler | Passing::Unknown) => {
                (digest, &[(Kind::Memory, word), (Kind::Sampler, word)])
            }
            (ArgumentValue::Bytes { digest, .. }, _) => (digest, &[]),
        };
        let mut named = candidates
            .iter()
            .filter_map(|&(kind, address)| self.name(kind, address))
            .max_by_key(|named| named.made);
        if let Some(Named { kind, address, .. }) = named.filter(|it| self.is_dead(*it)) {
            // `malloc` may have given the same address to a block that the device can use too.
            let may_be_new = kind == Kind::Pointer && self.has_system_svm && self.may_be_reused(address);
            if !may_be_new {
                let guess = (passing == Passing::Unknown)
                    .then_some("that the argument is a handle, and not a number");
                self.passed_if(kind, address, guess);
            }
            named = None;
        }
        let pointer = if let ArgumentValue::Pointer(pointer @ 1..) = value { Some(pointer) } else { None };
        Argument {
            index,
            digest,
            set: Origin::default(),
            thread_birth: self.host.thread_birth(),
            named,
            is_set: true,
            pointer,
        }
    }

    pub(super) fn name(&self, kind: Kind, address: usize) -> Option<Named> {
        Some(Named { kind, address, made: self.handles.get(kind, address)?.created.number })
    }

    pub(super) fn is_dead(&self, named: Named) -> bool {
        let handle = self.handles.get(named.kind, named.address);
        handle.is_none_or(|handle| handle.created.number != named.made || !handle.is_usable())
    }

    /// The program is about to set an argument. Gives whether its size is wrong, so that the judge must hear if the
    /// driver [accepts](Self::wrong_size_accepted) it.
    pub fn set_argument(&mut self, address: usize, index: usize, value: ArgumentValue) -> bool {
        self.entered([]);
        self.recovered(address, Some(index));
        let Some(handle) = self.handles.get(Kind::Kernel, address) else { return false };
        let Detail::Kernel(kernel) = &handle.detail else { return false };
        let Some(&Parameter { passing, .. }) = kernel.signature.parameters.get(index) else { return false };
        let is_wrong = passing == Passing::Value
            && matches!(value, ArgumentValue::Bytes { size, .. } if !kernel.signature.takes(index, size));
        let before = kernel.arguments[index].named;
        let names_the_same = match (value, before) {
            (ArgumentValue::Bytes { word, .. }, Some(named)) => {
                word == Some(named.address) && !self.is_dead(named)
            }
            (ArgumentValue::Bytes { word, .. }, None) => word.is_none() || passing == Passing::Value,
            (ArgumentValue::Pointer(_), _) => false,
        };
        // With one thread the place matters only if it names a new object, and a stack is expensive.
        if names_the_same
            && kernel.arguments[index].is_set
            && handle.is_usable()
            && !self.host.calls_may_overlap()
        {
            return is_wrong;
        }
        self.passed(Kind::Kernel, address);
        let mut argument = self.argument(index, passing, value);
        argument.set = self.host.call();
        let Some(kernel) = self.kernel(address) else { return false };
        kernel.arguments[index] = argument;
        let own =
            kernel.unlaunched.iter().position(|it| it.index == index && it.set.thread == argument.set.thread);
        match own {
            Some(position) => kernel.unlaunched[position] = argument,
            None if kernel.unlaunched.len() < MOST_UNLAUNCHED => kernel.unlaunched.push(argument),
            None => {}
        }
        is_wrong
    }

    /// The driver refused a value, or an extension set one, so what the argument names is not known.
    fn forget_argument(&mut self, address: usize, index: usize) {
        let thread = self.host.call_without_stack().thread;
        let Some(kernel) = self.kernel(address) else { return };
        kernel.unlaunched.retain(|argument| argument.set.thread != thread);
        kernel.values.get_mut(index).map(Option::take);
        kernel
            .arguments
            .iter_mut()
            .skip(index)
            .take(1)
            .for_each(|argument| (argument.named, argument.pointer) = (None, None));
    }

    /// The driver has refused the value of an argument with this status.
    pub fn argument_refused(&mut self, address: usize, index: usize, value: ArgumentValue, status: i32) {
        self.explain_argument(address, index, value, status);
        self.forget_argument(address, index);
        // Bindings for other languages try one size of number after another.
        if status == CL_INVALID_ARG_SIZE {
            self.failed_for_now(address, Some(index), status);
        }
    }

    /// The program changes a kernel in some other way than by giving an argument a known value.
    pub fn kernel_set_up(&mut self, address: usize, setting: Setting) {
        match setting {
            Setting::Indirect(list, addresses) => {
                let argument = |&address: &usize| {
                    let value = match list {
                        IndirectList::Buffers => {
                            ArgumentValue::Bytes { digest: 0, word: Some(address), size: size_of::<usize>() }
                        }
                        IndirectList::Svm | IndirectList::Usm => ArgumentValue::Pointer(address),
                    };
                    (
                        list,
                        Argument { set: self.host.call(), ..self.argument(NO_INDEX, Passing::Memory, value) },
                    )
                };
                let arguments: Vec<_> = addresses.iter().map(argument).collect();
                if let Some(kernel) = self.kernel(address) {
                    kernel.indirect.retain(|(other, _)| *other != list);
                    kernel.indirect.extend(arguments);
                }
            }
            Setting::AnyUsm(kind, is_on) => {
                if let Some(kernel) = self.kernel(address) {
                    kernel.any_usm.retain(|other| *other != kind);
                    kernel.any_usm.extend(is_on.then_some(kind));
                }
            }
            Setting::AnyHostMemory(is_on) => {
                self.kernel(address).into_iter().for_each(|kernel| kernel.is_opaque = is_on)
            }
            Setting::Unknown(Some(index)) => {
                self.forget_argument(address, index);
                self.kernel(address)
                    .and_then(|kernel| kernel.arguments.get_mut(index))
                    .into_iter()
                    .for_each(|it| it.is_set = true);
            }
            Setting::Unknown(None) | Setting::Bytes { .. } | Setting::Pointer { .. } => {}
        }
    }

    /// The call `by` launches or records a kernel with the arguments that it has now.
    #[inline]
    pub(super) fn take_arguments(&mut self, address: usize, by: Origin) -> Option<Reach> {
        let may_overlap = self.host.calls_may_overlap();
        let kernel = self.kernel(address)?;
        let overwritten = may_overlap.then(|| kernel.overwritten(by.thread));
        kernel.note_launch(by.thread);
        let reach = kernel.reach();
        if let Some(overwritten) = overwritten {
            self.shared_launch(address, by, &overwritten);
        }
        Some(reach)
    }

    /// A kernel of this command uses what its arguments name.
    #[inline]
    pub(super) fn use_reach(&mut self, command: &mut NewCommand, reach: &Reach, grid: Grid) {
        command.kernel = Some(reach.name);
        if reach.is_opaque {
            self.run_opaque(command.stamp);
        }
        if !reach.any_usm.is_empty() {
            self.launch_indirect(command, &reach.any_usm);
        }
        for given in &reach.given {
            match self.use_of(given, grid) {
                Some(usage) => self.use_allocation(command, usage),
                None if self.is_dead(given.named) => self.stale_argument(command.origin, given),
                None => {}
            }
        }
    }

    /// `None` unless the argument names memory that is alive.
    #[inline]
    pub(super) fn use_of(&self, given: &Given, grid: Grid) -> Option<Use> {
        let Named { kind, address, made } = given.named;
        let handle =
            self.handles.get(kind, address).filter(|it| it.created.number == made && it.is_usable())?;
        let Detail::Memory(memory) = &handle.detail else { return None };
        let effect = if memory.kernels_only_read { Effect::Read } else { given.parameter.effect };
        let likely = memory.usm.and_then(|_| Likely::of(given, grid, memory.extent.len()));
        Some(Use { likely, ..Use::whole(memory, effect, AccessKind::Kernel) })
    }
}
