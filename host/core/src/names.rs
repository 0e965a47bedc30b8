//! Enums whose cases have the names that stores keep and people see.

#[macro_export]
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident { $($(#[$case_doc:meta])* $case:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($(#[$case_doc])* $case,)*
        }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$case),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $name,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|case| case.name().eq_ignore_ascii_case(name))
            }
        }
    };
}
