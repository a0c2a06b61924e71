//! OpenCL's functions under their own names, which a preloaded library puts before the loader's.

#![allow(non_snake_case)]

use clinch_sys::*;

use super::entries::Refusal;
use super::loader::route;

macro_rules! exports {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Private twins of the exports: the address of an export may turn out to be the loader's function.
        mod doors {
            use super::*;
            $(
                #[inline]
                pub unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                    match route().$name {
                        // SAFETY: the arguments are the caller's, for this very function.
                        Some(next) => unsafe { next($($parameter),*) },
                        None => Refusal::REFUSAL,
                    }
                }
            )*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                // SAFETY: the arguments are the caller's, for this very function.
                unsafe { doors::$name($($parameter),*) }
            }
        )*

        /// The layer's function that stands in for the loader's of this name.
        pub fn find(name: &[u8]) -> Option<*mut c_void> {
            $(if name == stringify!($name).as_bytes() {
                return Some(doors::$name as *mut c_void);
            })*
            super::old_extensions::find(name)
        }
    };
}
for_each_function!(exports);
