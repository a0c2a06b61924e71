//! A block between inaccessible pages, and the handler of the faults that a kernel makes on them.
//!
//! A CPU's driver runs kernels on threads of this process. When one touches a margin, the handler notes the address, puts
//! junk there and lets it go on, so that all that it writes can be seen afterwards.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::{mem, slice};

use clinch_model::region::Span;
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

use crate::cl::Result;
use crate::compare::is_all;
use crate::limits::{MOST_FAULTS, OPENED, REACH};
use crate::reservation::Reservation;

/// The blocks of the kernel that is running, or null.
static WATCHED: AtomicPtr<Vec<*const Pages>> = AtomicPtr::new(null_mut());
/// Lets one thread at a time handle a fault.
static HANDLING: AtomicBool = AtomicBool::new(false);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

pub fn page_size() -> usize {
    // SAFETY: this only reads a constant of the system.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Zeros that are about to be overwritten. With huge pages that takes fewer page faults.
pub fn zeros(count: usize) -> Vec<u8> {
    let bytes = vec![0; count];
    let start = (bytes.as_ptr() as usize).next_multiple_of(page_size());
    let length = (bytes.as_ptr() as usize + count).saturating_sub(start) / page_size() * page_size();
    // SAFETY: the advice changes no contents.
    unsafe { libc::madvise(start as _, length, libc::MADV_HUGEPAGE) };
    bytes
}

/// The bytes of a block, with junk around them.
pub struct Pages {
    /// `None` only while this is dropped.
    reservation: Option<Reservation>,
    /// All its addresses.
    reserved: Span,
    /// The pages that are accessible from the start.
    open: Span,
    block: Span,
    /// For the margin before the block, and for that after it.
    junk: [u8; 2],
    /// The addresses in the margins at which a kernel faulted. Each has made the part around it accessible.
    faults: Box<[AtomicUsize]>,
    fault_count: AtomicUsize,
    was_written: AtomicBool,
}

impl Pages {
    /// A copy of `bytes` with `before` bytes of junk in front of it and at least `after` behind it, up to the end of a page.
    /// Beyond those the margins are inaccessible, and wide if the kernel is to work on these very pages.
    pub fn new(bytes: &[u8], [before, after]: [usize; 2], junk: [u8; 2], is_in_place: bool) -> Result<Pages> {
        let length = (before + bytes.len() + after).next_multiple_of(page_size());
        let no_room = || "there is no room for the copies of its memory".to_owned();
        let reservation =
            Reservation::new(length, if is_in_place { REACH } else { 0 }).ok_or_else(no_room)?;
        let open = reservation.middle.clone();
        let pages = Pages {
            reserved: reservation.all.clone(),
            reservation: Some(reservation),
            block: open.start + before..open.start + before + bytes.len(),
            open,
            junk,
            faults: (0..MOST_FAULTS).map(|_| AtomicUsize::new(0)).collect(),
            fault_count: AtomicUsize::new(0),
            was_written: AtomicBool::new(false),
        };
        pages.allow(PROT_READ | PROT_WRITE).then_some(()).ok_or_else(no_room)?;
        // SAFETY: the pages are this value's alone, and have just been made accessible.
        let all = unsafe { slice::from_raw_parts_mut(pages.open.start as *mut u8, length) };
        all[..before].fill(junk[0]);
        all[before..][..bytes.len()].copy_from_slice(bytes);
        all[before + bytes.len()..].fill(junk[1]);
        Ok(pages)
    }

    fn allow(&self, access: c_int) -> bool {
        // SAFETY: the pages are this value's alone.
        unsafe { libc::mprotect(self.open.start as _, self.open.len(), access) == 0 }
    }

    /// The addresses of the block.
    pub fn block(&self) -> Span {
        self.block.clone()
    }

    /// The addresses of the block and of the junk around it.
    pub fn open(&self) -> Span {
        self.open.clone()
    }

    fn read(&self, span: &Span) -> &[u8] {
        // SAFETY: only accessible parts are asked for, and only when the kernel has ended or has been given up. One that
        // has been given up may still change bytes, but any byte is valid, and the process ends after this verdict.
        unsafe { slice::from_raw_parts(span.start as *const u8, span.len()) }
    }

    pub fn bytes(&self) -> &[u8] {
        self.read(&self.block)
    }

    /// Only before the kernel runs.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block is writable until it is watched, and this value is borrowed for as long as the slice.
        unsafe { slice::from_raw_parts_mut(self.block.start as *mut u8, self.block.len()) }
    }

    /// Whether a kernel stored to the pages while they were watched.
    pub fn was_written(&self) -> bool {
        self.was_written.load(SeqCst)
    }

    fn faults(&self) -> impl Iterator<Item = usize> {
        self.faults[..self.fault_count.load(SeqCst)].iter().map(|address| address.load(SeqCst))
    }

    /// The part of a margin that a fault at `address` makes accessible.
    fn part_around(&self, address: usize) -> Span {
        let margin = if address < self.open.start { self.reserved.start } else { self.open.end };
        let start = margin + (address - margin) / OPENED * OPENED;
        start..start + OPENED
    }

    fn offset(&self, address: usize) -> isize {
        address.wrapping_sub(self.block.start) as isize
    }

    /// The offset of the nearest fault in one margin.
    pub fn nearest_fault(&self, is_before: bool) -> Option<isize> {
        let offsets = self.faults().map(|address| self.offset(address));
        offsets.filter(|&offset| (offset < 0) == is_before).min_by_key(|offset| offset.abs())
    }

    /// From the first byte of one margin that no longer holds its junk to the last, as offsets.
    pub fn changed_margin(&self, is_before: bool) -> Option<Range<isize>> {
        let near = if is_before { self.open.start..self.block.start } else { self.block.end..self.open.end };
        let far = self.faults().filter(|&address| (address < self.open.start) == is_before);
        let junk = self.junk[usize::from(!is_before)];
        let changed = far.map(|address| self.part_around(address)).chain([near]).filter_map(|part| {
            let bytes = self.read(&part);
            (!is_all(bytes, junk)).then_some(())?;
            let (first, last) =
                (bytes.iter().position(|&it| it != junk)?, bytes.iter().rposition(|&it| it != junk)?);
            Some(self.offset(part.start + first)..self.offset(part.start + last + 1))
        });
        changed.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// Lets the access at `address` succeed, and gives whether that worked. This runs in the signal handler.
    fn admit(&self, address: usize) -> bool {
        if self.open.contains(&address) {
            self.was_written.store(true, SeqCst);
            return self.allow(PROT_READ | PROT_WRITE);
        }
        let (part, count) = (self.part_around(address), self.fault_count.load(SeqCst));
        // Another thread may have faulted on the same part meanwhile.
        if let Some(known) = self.faults[..count].iter().find(|known| part.contains(&known.load(SeqCst))) {
            known.store(
                [address, known.load(SeqCst)]
                    .into_iter()
                    .min_by_key(|&it| self.offset(it).abs())
                    .unwrap_or(address),
                SeqCst,
            );
            return true;
        }
        // SAFETY: the new pages replace a part of this value's own reservation. They are filled first and moved there
        // afterwards, so that no store of another thread is overwritten.
        let is_open = count < MOST_FAULTS
            && unsafe {
                let fresh = libc::mmap(
                    null_mut(),
                    OPENED,
                    PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS,
                    -1,
                    0,
                );
                fresh != MAP_FAILED && {
                    fresh.cast::<u8>().write_bytes(self.junk[usize::from(address >= self.open.end)], OPENED);
                    libc::mremap(fresh, OPENED, OPENED, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, part.start)
                        != MAP_FAILED
                }
            };
        if is_open {
            self.faults[count].store(address, SeqCst);
            self.fault_count.store(count + 1, SeqCst);
        }
        is_open
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // A fault has made a part of a margin accessible.
        self.reservation
            .take()
            .filter(|_| self.faults().next().is_none())
            .into_iter()
            .for_each(Reservation::recycle);
    }
}

/// Whether a thread of a kernel has crashed, or has faulted too often. It then never goes on.
pub fn is_stopped() -> bool {
    IS_STOPPED.load(SeqCst)
}

/// Runs `work`, during which a kernel may fault on these blocks, or crash. It gives whether the kernel has ended.
///
/// # Safety
/// If the kernel has not ended, the blocks are never dropped or moved.
pub unsafe fn watching(blocks: &[&Pages], work: impl FnOnce() -> bool) {
    let list = Box::into_raw(Box::new(blocks.iter().map(|&pages| ptr::from_ref(pages)).collect::<Vec<_>>()));
    blocks.iter().for_each(|pages| _ = pages.allow(PROT_READ));
    WATCHED.store(list, SeqCst);
    // A driver's compiler installs handlers of its own, so this is done anew each time.
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL] {
        // SAFETY: the action is plain data, and the handler has the type that its flag asks for.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (on_fault as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigaction(signal, &action, null_mut());
        }
    }
    if work() {
        WATCHED.store(null_mut(), SeqCst);
        // SAFETY: the kernel has ended, so no handler is reading the list.
        drop(unsafe { Box::from_raw(list) });
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid record. The list and its blocks live for as long as the kernel runs.
    unsafe {
        // The main thread runs no kernel, and nothing else could answer for it.
        let Some(blocks) = WATCHED
            .load(SeqCst)
            .as_ref()
            .filter(|_| libc::syscall(libc::SYS_gettid) != libc::getpid().into())
        else {
            libc::_exit(1)
        };
        let address = (*info).si_addr() as usize;
        while HANDLING.swap(true, SeqCst) {
            libc::sched_yield();
        }
        let hit = blocks.iter().map(|&pages| &*pages).find(|pages| pages.reserved.contains(&address));
        let may_go_on = signal == libc::SIGSEGV && hit.is_some_and(|pages| pages.admit(address));
        HANDLING.store(false, SeqCst);
        if !may_go_on {
            IS_STOPPED.store(true, SeqCst);
            loop {
                libc::pause();
            }
        }
    }
}
