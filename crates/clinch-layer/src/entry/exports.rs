//! OpenCL's functions under their own names, which a preloaded library puts before the loader's.

#![allow(non_snake_case)]

use clinch_sys::*;

use super::loader::route;
use crate::cl::Returned;

macro_rules! exports {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Private copies of the exports: the address of an export may turn out to be the loader's function.
        mod internal {
            use super::*;
            $(
                #[inline(never)]
                pub unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                    match route().$name {
                        // SAFETY: the arguments are the caller's, for this very function.
                        Some(next) => unsafe { next($($parameter),*) },
                        None => Returned::REFUSAL,
                    }
                }
            )*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                // SAFETY: the arguments are the caller's, for this very function.
                unsafe { internal::$name($($parameter),*) }
            }
        )*

        /// Where each private copy begins. The export jumps there.
        pub fn addresses() -> Vec<usize> {
            vec![$(internal::$name as *const () as usize),*]
        }

        /// The layer's function that stands in for the loader's of this name.
        pub fn find(name: &[u8]) -> Option<*mut c_void> {
            $(if name == stringify!($name).as_bytes() {
                return Some(internal::$name as *mut c_void);
            })*
            super::old_extensions::find(name)
        }
    };
}
for_each_function!(exports);
