//! A command on its way from the program, through the modes, to the driver.

use clinch_model::command::{Command, Work, WorkKind};
use clinch_sys::*;

use super::arrays::WaitList;
use super::program_code::Around;

/// The arguments that all commands have. A mode may change the public ones before it sends the command on.
#[derive(Clone, Copy)]
pub struct Enqueue<'a> {
    pub queue: cl_command_queue,
    pub blocking: bool,
    pub waits: WaitList,
    pub event: *mut cl_event,
    /// For an unmap: the address to give to the driver in place of the program's.
    pub real_mapping: Option<usize>,
    /// For a command that calls a function of the program: what to run around that call.
    pub around: Option<Around>,
    /// Whether `waits` and `event` must reach the driver even if the program called a function of OpenCL 1.1 that has
    /// no such parameters. Its successor is called then.
    pub needs_wait_list: bool,
    kind: WorkKind,
    work: &'a dyn Fn() -> Work<'a>,
}

impl<'a> Enqueue<'a> {
    #[inline]
    pub(super) fn new(
        queue: cl_command_queue,
        waits: WaitList,
        event: *mut cl_event,
        kind: WorkKind,
        work: &'a dyn Fn() -> Work<'a>,
    ) -> Enqueue<'a> {
        Enqueue {
            queue,
            blocking: false,
            waits,
            event,
            real_mapping: None,
            around: None,
            needs_wait_list: false,
            kind,
            work,
        }
    }

    /// What kind of work it does. This reads none of the program's arrays.
    pub fn kind(&self) -> WorkKind {
        self.kind
    }

    /// What it does. This reads the program's arrays, which only the driver's consent shows to be valid.
    #[inline]
    pub fn work(&self) -> Work<'a> {
        (self.work)()
    }

    /// All about it.
    ///
    /// # Safety
    /// `waits` is the program's wait list, or its events outlive the result.
    #[inline]
    pub unsafe fn describe(&self) -> Command<'a> {
        // SAFETY: the contract is the same.
        let waits = unsafe { self.waits.events() };
        Command { queue: self.queue as usize, waits, blocking: self.blocking, work: self.work() }
    }
}

/// The driver's answer to an enqueue.
#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub status: cl_int,
    /// The address that a map returned.
    pub mapped: usize,
    /// The pitches of rows and slices that the map of an image returned.
    pub pitches: [usize; 2],
}

impl From<cl_int> for Sent {
    #[inline]
    fn from(status: cl_int) -> Sent {
        Sent { status, ..Sent::default() }
    }
}

/// Turns rows of the table of commands into functions, and `$list` into a function that passes each one to a closure.
/// `$source` is a macro that gives the driver's function for a name.
macro_rules! commands {
    (
        $list:ident, $source:ident;
        $($name:ident($($parameter:ident: $type:ty),*) $(via $wrap:ident)? $(maps with $pitches:expr)?
            => $kind:ident $({ $($field:ident: $value:expr),* $(,)? })?;)*
    ) => {
        $(commands!(@one $source $name($($parameter: $type),*) [$($wrap)? as_given] [$($pitches)?]
            $kind [$({ $($field: $value),* })?]);)*

        macro_rules! $list {
            ($with:ident) => { $($with!($name);)* };
        }
    };
    (@one $source:ident $name:ident($($parameter:ident: $type:ty),*) [$wrap:ident $($_default:ident)?] []
        $kind:ident [$($fields:tt)?]) => {
        pub(super) unsafe extern "system" fn $name(
            queue: cl_command_queue, $($parameter: $type,)* count: cl_uint, events: *const cl_event, event: *mut cl_event,
        ) -> cl_int {
            let real: unsafe extern "system" fn(cl_command_queue, $($type,)* cl_uint, *const cl_event, *mut cl_event) -> cl_int;
            // SAFETY: the arguments are the program's, or what a mode has put in their place.
            unsafe {
                real = $source!($name);
                let work = || Work::$kind $($fields)?;
                #[allow(unused_mut, reason = "only some commands can block")]
                let mut command = Enqueue::new(queue, WaitList { count, events }, event, WorkKind::$kind, &work);
                $(commands!(@take $parameter $parameter command);)*
                mode().enqueue(command, &mut |command| {
                    let Enqueue { queue, waits, event, .. } = command;
                    $wrap(command.around, ($(commands!(@pass $parameter $parameter command),)*), |($($parameter,)*)| {
                        real(queue, $($parameter,)* waits.count, waits.events, event)
                    }).into()
                }).status
            }
        }
    };
    (@one $source:ident $name:ident($($parameter:ident: $type:ty),*) $_wrap:tt [$pitches:expr] $kind:ident [$fields:tt]) => {
        unsafe extern "system" fn $name(
            queue: cl_command_queue, $($parameter: $type,)* count: cl_uint, events: *const cl_event, event: *mut cl_event,
            status: *mut cl_int,
        ) -> *mut c_void {
            // SAFETY: the arguments are the program's, or what a mode has put in their place.
            unsafe {
                let work = || Work::$kind $fields;
                let mut command = Enqueue::new(queue, WaitList { count, events }, event, WorkKind::$kind, &work);
                $(commands!(@take $parameter $parameter command);)*
                let sent = mode().enqueue(command, &mut |command| {
                    let (Enqueue { queue, waits, event, .. }, mut status) = (command, CL_SUCCESS);
                    let mapped = $source!($name)(
                        queue, $(commands!(@pass $parameter $parameter command),)* waits.count, waits.events, event, &mut status,
                    );
                    let pitches = $pitches.map(|pitch: *mut usize| pitch.as_ref().copied().unwrap_or(0));
                    Sent { status, mapped: mapped as usize, pitches }
                });
                give(status, sent.status);
                sent.mapped as _
            }
        }
    };
    // Parameters with these two names are those that a mode may change.
    (@take blocking $value:ident $command:ident) => { $command.blocking = $value != CL_FALSE };
    (@take $other:ident $value:ident $command:ident) => {};
    (@pass blocking $value:ident $command:ident) => { cl_bool::from($command.blocking) };
    (@pass mapping $value:ident $command:ident) => { $command.real_mapping.map_or($value, |real| real as _) };
    (@pass $other:ident $value:ident $command:ident) => { $value };
}
pub(super) use commands;
