//! Tells a judge of a program's calls, as the layer does.

use std::sync::Arc;

use clinch_model::Record;
use clinch_model::command::{Command, Grid, MemoryFacts, PointerKind, Target, UsmKind, Work};
use clinch_model::history::Effect;
use clinch_model::judge::{ArgumentValue, Completion, Judge, Parameter, Passing, Signature, Touch};
use clinch_model::region::Region;

use crate::process::Process;

/// The bytes of every buffer and every block of memory.
pub const SIZE: usize = 4096;
pub const NOTHING: [&str; 0] = [];

pub struct Program {
    pub judge: Judge,
    pub process: &'static Process,
    next_address: usize,
    /// An address that the next command stores to, if it completes early.
    pub device_stores: Option<usize>,
}

pub fn whole(buffer: usize) -> Target {
    Target::Buffer(buffer, Region::linear(0, SIZE))
}

pub fn at(address: usize) -> Target {
    Target::Host(Region::linear(address, SIZE))
}

pub fn copy(from: Target, to: Target) -> Work<'static> {
    Work::Copy { from, to }
}

pub fn fill(target: Target) -> Work<'static> {
    Work::Fill { target, pattern: Region::EMPTY }
}

/// One work item for each `int` of a block.
pub fn launch(kernel: usize) -> Work<'static> {
    Work::Launch { kernel, grid: Grid { global: [SIZE / 4, 1, 1], ..Grid::default() } }
}

impl Program {
    pub fn new() -> Program {
        let process: &Process = Box::leak(Box::default());
        Program { judge: Judge::new(process), process, next_address: 1 << 20, device_stores: None }
    }

    /// The judge, during a new call of this name.
    pub fn call(&mut self, name: &'static str) -> &mut Judge {
        self.process.enter(name);
        &mut self.judge
    }

    /// For a handle, or for a block of host memory.
    pub fn address(&mut self) -> usize {
        self.next_address += 4 * SIZE;
        self.next_address
    }

    pub fn queue(&mut self, in_order: bool) -> usize {
        let queue = self.address();
        self.call("clCreateCommandQueue").queue_created(queue, in_order, 1, true);
        queue
    }

    pub fn buffer(&mut self, host: Option<usize>) -> usize {
        let (buffer, shape) = (self.address(), Region::linear(0, SIZE));
        self.call("clCreateBuffer")
            .memory_created(buffer, MemoryFacts { noun: "buffer", shape, host, ..Default::default() });
        buffer
    }

    pub fn usm(&mut self, kind: UsmKind, size: usize, on_cpu: bool) -> usize {
        let address = self.address();
        self.call("clSharedMemAllocINTEL").allocated(address, size, PointerKind::Usm { kind, on_cpu });
        address
    }

    /// A kernel whose one parameter is a pointer to `int`.
    pub fn kernel(&mut self, effect: Effect, argument: ArgumentValue) -> usize {
        let (kernel, parameters) = (
            self.address(),
            vec![Parameter { passing: Passing::Memory, effect, element: Some(4), has_padding: false }],
        );
        self.call("clCreateKernel").kernel_created(
            kernel,
            Arc::new(Signature {
                name: "k".into(),
                parameters,
                declarations: vec![Default::default()],
                build: kernel as u64,
                ..Default::default()
            }),
        );
        self.call("clSetKernelArg").set_argument(kernel, 0, argument);
        kernel
    }

    pub fn kernel_on(&mut self, effect: Effect, buffer: usize) -> usize {
        self.kernel(effect, ArgumentValue::Bytes { digest: 0, word: Some(buffer), size: 8 })
    }

    /// Gives the command's event.
    pub fn enqueue(&mut self, queue: usize, work: Work, waits: &[usize]) -> usize {
        self.enqueue_map(queue, work, waits, 0)
    }

    /// The same for a command that returns the address `mapped`.
    pub fn enqueue_map(&mut self, queue: usize, work: Work, waits: &[usize], mapped: usize) -> usize {
        let (event, mut slot) = (self.address(), None);
        self.call("clEnqueue").begin(&Command { queue, waits, blocking: false, work }, &mut slot);
        let command = slot.as_mut().expect("the queue is known");
        self.judge.accepted(command, work, Some(event), (mapped, [0; 2]));
        if command.completes_early {
            self.process.state().stores.extend(self.device_stores.take());
            self.judge.leave_guards(command, Completion::Yes);
        }
        event
    }

    pub fn finish(&mut self, queue: usize) {
        let point = self.call("clFinish").finish_begins(queue);
        self.judge.wait_ends(Some(&point));
    }

    pub fn wait(&mut self, event: usize) {
        let point = self.call("clWaitForEvents").wait_for_events_begins(&[event]);
        self.judge.wait_ends(Some(&point));
    }

    pub fn free(&mut self, address: usize) {
        let process = self.process;
        self.call("free").freed(&(address..address + SIZE), || Some(process.state().call));
    }

    /// A load or a store that some method of watching sees.
    pub fn touch(&mut self, address: usize, writes: bool) {
        let process = self.process;
        self.call("").touched(&Touch::exact(address..address + 4, writes), || process.state().call);
    }

    /// The findings since the last time, each as its severity and its rule.
    pub fn findings(&mut self) -> Vec<String> {
        let records = std::mem::take(&mut self.process.state().records);
        let finding = |record| match record {
            Record::Finding(finding) => Some(format!("{} {}", finding.severity.name(), finding.rule.name())),
            _ => None,
        };
        records.into_iter().filter_map(finding).collect()
    }

    pub fn has_admitted(&self, words: &str) -> bool {
        self.process
            .state()
            .records
            .iter()
            .any(|record| matches!(record, Record::Notice(it) if it.message.contains(words)))
    }
}
