//! The rule `transfer-out-of-bounds`: a transfer is given more host bytes than there are.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::commands::NewCommand;
use super::host::Effort;
use super::objects::one;
use super::{Judge, host_bytes};
use crate::command::{Target, Work};
use crate::limits::{
    FIRST_SEARCHES, FIRST_TIMES, MOST_CALL_SITES, MOST_SUSPICIONS, SEARCH_SHARE, SURE_TIMES,
};
use crate::region::{Region, Span};
use crate::{Finding, Object, Origin, Record, Rule, Severity, StackId};

const UNSEARCHED: &str = "the bounds of some heap blocks, where a transfer starts in the middle of one: the heap is too large to search each time";

/// What is known of the host memory that one call site transfers.
#[derive(Default)]
struct Site {
    /// The block that it last used. That may have been freed since, so it can excuse a transfer but not convict it.
    block: Span,
    /// The length of its longest transfer.
    longest: usize,
    times: u32,
    suspicions: u32,
}

#[derive(Default)]
pub struct Bounds {
    sites: FxHashMap<StackId, Site>,
    searched_for: Duration,
    /// The findings about calls in progress, by their numbers. Each was sent at once, in case the overrun kills the process.
    provisional: Vec<(u64, u64, Finding)>,
}

/// The host memory that a transfer starts in.
struct Block {
    noun: &'static str,
    span: Span,
    object: Option<Object>,
}

impl Judge {
    #[inline]
    pub(super) fn check_bounds(&mut self, command: &NewCommand, work: Work) {
        let (from, to) = match work {
            Work::Copy { from, to } => (Some(from), to),
            Work::Fill { target: target @ Target::Host(_), .. } => (None, target),
            _ => return,
        };
        for (target, verb) in from.map(|from| (from, "reads")).into_iter().chain([(to, "writes")]) {
            if let Some(region) = self.host_region(target) {
                self.transfers(command.origin, region, verb);
            }
        }
    }

    /// The current call makes a buffer or an image that copies these host bytes, or keeps them as its storage.
    pub fn buffer_takes(&mut self, region: Region) {
        self.transfers(self.host.call(), region, "takes");
    }

    fn transfers(&mut self, by: Origin, region: Region, verb: &str) {
        let span = region.span();
        let Some(block) = self.overrun_block(by.stack, &region) else { return };
        let (has, length, noun) = (block.span.end - span.start, span.len(), block.noun);
        let message = match block.span.start {
            0 => format!("a transfer {verb} {length} bytes, which reach past the end of {}", one(noun)),
            start if start == span.start => {
                format!("a transfer {verb} {length} bytes of {} that has {has}", one(noun))
            }
            start => format!(
                "a transfer {verb} {length} bytes from offset {} of {}, where {has} are left",
                span.start - start,
                one(noun)
            ),
        };
        let mut finding = Finding::new(Rule::TransferOutOfBounds, Severity::Error, message)
            .site(by.site("called", format!("this {verb} {length} bytes of host memory")))
            .bytes(host_bytes(&(block.span.end..span.end)))
            .why("a driver cannot know how much memory a pointer has, and uses whatever follows it")
            .fix("take the size from the host's array, in bytes, or make that array larger");
        finding.notes.extend(
            (noun == "heap block")
                .then(|| "a heap block may have a few more bytes than were asked for".into()),
        );
        finding.object = block.object;
        self.bounds.provisional.push((by.number, self.host.send_provisional(finding.clone()), finding));
    }

    /// The block that `region` starts in, if it reaches past the end of that.
    #[inline]
    fn overrun_block(&mut self, stack: StackId, region: &Region) -> Option<Block> {
        let span = region.span();
        if !self.storage_index.is_empty() || !self.mapped.is_empty() {
            if let Some((memory, start)) = self.allocation_at(span.start) {
                let object = self.allocations.get(&memory.allocation).map(|it| it.describe());
                let block = Block { noun: memory.noun, span: start..start + memory.extent.len(), object };
                return Some(block).filter(|block| span.end > block.span.end);
            } else if let Some(block) = self.mapping_around(&span) {
                return Some(block).filter(|block| span.end > block.span.end);
            }
        }
        if self.bounds.sites.len() == MOST_CALL_SITES {
            self.bounds.sites.clear();
        }
        let site = self.bounds.sites.entry(stack).or_default();
        let is_longer = span.len() > site.longest;
        (site.times, site.longest) = (site.times.saturating_add(1), site.longest.max(span.len()));
        let is_due = is_longer || site.times <= FIRST_TIMES || site.times.is_power_of_two();
        let was_inside = site.block.contains(&span.start);
        if !is_due && (!was_inside || span.end <= site.block.end) {
            return None;
        }
        let is_new = is_longer || site.times <= SURE_TIMES;
        self.look_for_block(stack, &span, was_inside, is_new).filter(|block| span.end > block.span.end)
    }

    /// The mapped bytes around the start of `span`. Mappings that touch count as one. So does all the memory behind a
    /// `CL_MEM_USE_HOST_PTR` object, which is the program's own.
    fn mapping_around(&self, span: &Span) -> Option<Block> {
        let at = |address| {
            self.mappings_at(&Region::linear(address, 1))
                .map(|(id, it)| (id, it.host.span()))
                .max_by_key(|it| it.1.end)
        };
        let (id, mut mapped) = at(span.start)?;
        let allocation = self.allocations.get(&id).filter(|it| it.storage.is_none())?;
        while let Some((_, next)) = at(mapped.end).filter(|_| mapped.end < span.end) {
            mapped.end = next.end;
        }
        // The last row of an image's mapping may be followed by padding that counts as mapped.
        Some(Block { noun: "mapping", span: mapped, object: Some(allocation.describe()) })
            .filter(|_| allocation.noun != "image")
    }

    fn look_for_block(
        &mut self,
        stack: StackId,
        span: &Span,
        was_inside: bool,
        is_new: bool,
    ) -> Option<Block> {
        let host = self.host;
        let up_to = |noun, end| Some(Block { noun, span: 0..end, object: None });
        if host.stack().contains(&span.start) {
            return up_to("stack frame", host.owner_of(span.start)?.activation?.end);
        }
        let (site, began) = (self.bounds.sites.get_mut(&stack)?, host.age());
        let is_in_middle = was_inside && span.start != site.block.start;
        let likely =
            is_in_middle.then(|| site.block.clone()).or_else(|| host.block_at(span.start, Effort::Glance));
        let has_time = self.bounds.searched_for < FIRST_SEARCHES + began / SEARCH_SHARE;
        match likely {
            Some(likely) if span.end <= likely.end => {
                site.block = likely;
                return None;
            }
            Some(_) if site.suspicions < MOST_SUSPICIONS => site.suspicions += 1,
            _ if !is_new => return None,
            _ if has_time => {}
            _ => {
                self.unchecked(UNSEARCHED, None);
                return None;
            }
        }
        let found = host.block_at(span.start, Effort::Search);
        site.block = found.clone().unwrap_or_default();
        self.bounds.searched_for += host.age().saturating_sub(began);
        match found {
            Some(span) => Some(Block { noun: "heap block", span, object: None }),
            None if host.is_unmapped(span) && !host.is_unmapped(&(span.start..span.start + 1)) => {
                up_to("region of memory", span.end - 1)
            }
            None => None,
        }
    }

    /// The driver has taken the current call, so its overruns count.
    #[inline]
    pub fn overrun_accepted(&mut self) {
        if !self.bounds.provisional.is_empty() {
            self.withdraw_overruns().into_iter().for_each(|finding| self.report(finding));
        }
    }

    /// The driver has refused it, and so has touched nothing.
    pub fn overrun_refused(&mut self) {
        self.withdraw_overruns();
    }

    fn withdraw_overruns(&mut self) -> Vec<Finding> {
        let (host, now) = (self.host, self.host.call_without_stack().number);
        let own = self.bounds.provisional.extract_if(.., |(call, ..)| *call == now);
        own.inspect(|&(_, id, _)| host.send(Record::Withdrawn { id })).map(|(.., finding)| finding).collect()
    }
}
