//! Input and output, where the kernel touches the program's memory and no instruction of the program does.

use std::ffi::c_int;

use crate::os::elf::Next;
use crate::os::observers::{is_observed_from, observers_from};

#[inline]
fn transfers(start: usize, length: usize, writes: bool, call: &'static str) {
    observers_from(start)
        .for_each(|observer| observer.transferred(start..start.saturating_add(length), writes, call));
}

/// # Safety
/// `list` has `count` elements.
unsafe fn transfers_each(list: usize, count: usize, writes: bool, call: &'static str) {
    if is_observed_from(0) && list != 0 && (0..=libc::UIO_MAXIOV).contains(&(count as c_int)) {
        // SAFETY: the list is not null, and has `count` elements.
        for part in unsafe { std::slice::from_raw_parts(list as *const libc::iovec, count as c_int as usize) }
        {
            transfers(part.iov_base as usize, part.iov_len, writes, call);
        }
    }
}

/// # Safety
/// `message` is null or a `msghdr`.
unsafe fn transfers_message(message: usize, writes: bool, call: &'static str) {
    if is_observed_from(0) && message != 0 {
        // SAFETY: the message is not null, and its list has the length that it states.
        unsafe {
            let message = &*(message as *const libc::msghdr);
            transfers_each(message.msg_iov as usize, message.msg_iovlen, writes, call);
        }
    }
}

/// Every argument is an integer or a pointer with a register of its own, so `usize` stands for all of them.
/// A thread may be cancelled in any of these, which unwinds through them.
macro_rules! stand_in {
    ($([$($name:ident)+] $parameters:tt => $check:ident $arguments:tt;)*) => {
        $($(stand_in!(@one $name $parameters $check $arguments);)+)*
    };
    (@one $name:ident ($($parameter:ident),*) $check:ident ($($argument:expr),*)) => {
        mod $name {
            use super::*;

            static NEXT: Next = Next::new(
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!("a name has no NUL inside"),
                },
            );

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> usize {
                // SAFETY: the arguments are the caller's, for this very function.
                unsafe {
                    $check($($argument,)* stringify!($name));
                    NEXT.get::<unsafe extern "C-unwind" fn($($parameter: usize),*) -> usize>()($($parameter),*)
                }
            }
        }
    };
}

stand_in! {
    [write] (file, start, length) => transfers(start, length, false);
    [read] (file, start, length) => transfers(start, length, true);
    [pwrite pwrite64 send] (file, start, length, more) => transfers(start, length, false);
    [pread pread64 recv __read_chk] (file, start, length, more) => transfers(start, length, true);
    [__pread_chk __pread64_chk __recv_chk] (file, start, length, more, room) => transfers(start, length, true);
    [sendto] (file, start, length, flags, peer, peer_length) => transfers(start, length, false);
    [recvfrom] (file, start, length, flags, peer, peer_length) => transfers(start, length, true);
    [getrandom] (start, length, flags) => transfers(start, length, true);
    [writev] (file, list, count) => transfers_each(list, count, false);
    [readv] (file, list, count) => transfers_each(list, count, true);
    [pwritev pwritev64] (file, list, count, offset) => transfers_each(list, count, false);
    [preadv preadv64] (file, list, count, offset) => transfers_each(list, count, true);
    [pwritev2 pwritev64v2] (file, list, count, offset, flags) => transfers_each(list, count, false);
    [preadv2 preadv64v2] (file, list, count, offset, flags) => transfers_each(list, count, true);
    [sendmsg] (file, message, flags) => transfers_message(message, false);
    [recvmsg] (file, message, flags) => transfers_message(message, true);
    [fwrite fwrite_unlocked] (start, size, count, stream) => transfers(start, size.saturating_mul(count), false);
    [fread fread_unlocked] (start, size, count, stream) => transfers(start, size.saturating_mul(count), true);
    [__fread_chk] (start, room, size, count, stream) => transfers(start, size.saturating_mul(count), true);
}
