//! Signatures whose parameters have names.

/// Declares a struct that is a kernel's [`Signature`](crate::Signature), with a field for each parameter. There can be
/// any number.
///
/// The one name serves three times: as the signature, as the summary that a [rule](crate::Kernel::extents) gets, and
/// as the arguments of a launch. The fields stand in the order of the kernel's parameters. Their names may differ from
/// the kernel's, but a field with the name of another parameter than its own is an error.
///
/// ```
/// use clinch::{AssumeIn, Context, Out};
///
/// clinch::signature! {
///     struct Transpose { from: AssumeIn<i32>, to: Out<i32>, rows: u32, columns: u32 }
/// }
///
/// let gpu = Context::new()?;
/// let program = gpu.build(
///     "kernel void transpose(global int *from, global int *to, uint rows, uint columns) {
///          size_t row = get_global_id(0);
///          for (uint column = 0; column < columns; column++) to[column * rows + row] = from[row * columns + column];
///      }",
/// )?;
/// // SAFETY: a work item reads its own row of `from`, and writes its own column of `to`.
/// let transpose = unsafe {
///     (program.kernel::<Transpose>("transpose")?.dimensions(1))
///         .require("a work item for each row", |grid, args| grid.items() == Some(args.rows as usize))
///         .extents(["from", "to"], |_, args| args.rows.checked_mul(args.columns).map(|len| len as usize))?
/// };
/// let (from, mut to) = (gpu.upload(vec![1, 2, 3, 4, 5, 6])?, gpu.buffer(6)?);
/// transpose.launch(2, Transpose { from: &from, to: &mut to, rows: 2, columns: 3 })?;
/// assert_eq!(to.to_vec()?, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), clinch::Error>(())
/// ```
#[macro_export]
macro_rules! signature {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident { $($(#[$field_attribute:meta])* $field:ident: $parameter:ty),+ $(,)? }
    )+) => {$(
        // Each field's type is a type parameter of the same name, whose default is the declared one.
        $(#[$attribute])*
        #[allow(non_camel_case_types, non_snake_case, dead_code)]
        $visibility struct $name<$($field = $parameter),+> {
            $($(#[$field_attribute])* pub $field: $field),+
        }

        #[allow(non_camel_case_types, non_snake_case)]
        const _: () = {
            use $crate::__private as __clinch;

            impl $crate::Signature for $name {
                type Summary = $name<$(<$parameter as $crate::Parameter>::Summary),+>;
            }

            impl __clinch::Signature<<$name as $crate::Signature>::Summary> for $name {
                const FIELDS: &'static [&'static str] = &[$(::core::stringify!($field)),+];

                fn roles() -> ::core::option::Option<::std::vec::Vec<$crate::dynamic::Role>> {
                    ::core::option::Option::Some(::std::vec![$(<$parameter as __clinch::Parameter<_>>::role()),+])
                }

                fn summary(
                    values: &[__clinch::Value<'_>],
                    _: &[$crate::dynamic::Role],
                ) -> <$name as $crate::Signature>::Summary {
                    let mut values = values.iter();
                    let mut next = || values.next().expect("there is a value for each field");
                    $name { $($field: <$parameter as __clinch::Parameter<_>>::summary(next())),+ }
                }
            }

            impl<$($field: $crate::Argument<$parameter>),+> $crate::Arguments<$name> for $name<$($field),+> {}

            impl<$($field: $crate::Argument<$parameter>),+> __clinch::Arguments<$name> for $name<$($field),+> {
                #[inline]
                fn values(&self) -> impl ::core::convert::AsRef<[__clinch::Value<'_>]> {
                    [$(__clinch::Argument::<$parameter>::value(&self.$field)),+]
                }
            }
        };
    )+};
}
