//! Who hears of the memory that the program frees, remaps, or gives to a system call.

use std::sync::OnceLock;

use clinch_model::region::Span;

use super::frees;

/// What a mode wants to hear of host memory. Each method runs in the middle of a call to the C library.
pub trait Observer: Sync {
    /// Whether memory at or above this address may be of interest. It is asked at every `free`.
    fn is_interested_from(&self, start: usize) -> bool;
    /// `call` is about to give this memory back.
    fn freed(&self, span: Span, call: &'static str);
    /// The program is about to move these pages, pin them, or change their protection.
    fn remapped(&self, _span: Span) {}
    /// `call` is about to have the kernel read this memory, or write it.
    fn transferred(&self, _span: Span, _writes: bool, _call: &'static str) {}
}

static OBSERVERS: [OnceLock<&'static dyn Observer>; 2] = [const { OnceLock::new() }; 2];

pub fn observe(observer: &'static dyn Observer) {
    frees::start();
    OBSERVERS.iter().any(|slot| slot.set(observer).is_ok());
}

#[inline]
pub(super) fn observers_from(start: usize) -> impl Iterator<Item = &'static dyn Observer> {
    OBSERVERS
        .iter()
        .map_while(OnceLock::get)
        .copied()
        .filter(move |observer| observer.is_interested_from(start))
}

#[inline]
pub(super) fn is_observed_from(start: usize) -> bool {
    observers_from(start).next().is_some()
}

/// Every way of freeing memory ends here.
#[inline]
pub(super) fn freed(span: Span, call: &'static str) {
    observers_from(span.start).for_each(|observer| observer.freed(span.clone(), call));
}

pub(super) fn remapped(start: usize, length: usize) {
    observers_from(start).for_each(|observer| observer.remapped(start..start.saturating_add(length)));
}
