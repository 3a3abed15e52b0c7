//! The macro that declares a JSON object, so that each key is written once.

/// Declares `#[derive(Serialize)]` structs, each with a constructor `of`.
///
/// The constructor's parameters follow the struct's name. Each field is a key, its type and its
/// value, and keys are written in the order of the fields. Serde's attributes work as usual.
///
/// ```text
/// objects! {
///     pub struct TallyJson(tally: Tally) {
///         objects: u64 = tally.objects,
///         bytes: u64 = tally.bytes,
///     }
/// }
/// ```
macro_rules! objects {
    ($(
        $(#[$about:meta])*
        $vis:vis struct $name:ident $(<$life:lifetime>)? ($($parameter:tt: $source:ty),*) {
            $($(#[$attribute:meta])* $key:ident: $type:ty = $value:expr,)*
        }
    )*) => {$(
        $(#[$about])*
        #[derive(serde::Serialize)]
        $vis struct $name $(<$life>)? {
            $($(#[$attribute])* $key: $type,)*
        }

        impl $(<$life>)? $name $(<$life>)? {
            $vis fn of($($parameter: $source),*) -> Self {
                Self { $($key: $value,)* }
            }
        }
    )*};
}
