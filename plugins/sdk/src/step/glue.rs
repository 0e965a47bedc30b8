//! Joins a [`Step`] to the exports of the WIT.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

pub use super::bindings::exports::keylane::sink1_1_0::step::Guest;
use super::bindings::exports::keylane::sink1_1_0::step::Problem;
use super::{Input, Outcome, Step};
use crate::{Settings, log};

/// Makes a type that implements [`Step`](crate::step::Step) the step of this `.wasm`.
#[macro_export]
macro_rules! export_step {
    ($step:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            type Exported = $crate::step::glue::Exported<$step>;
            // On other targets the crate still compiles, so that tests and lints need no wasm toolchain.
            #[cfg(not(target_arch = "wasm32"))]
            let _ = <Exported as $crate::step::glue::Guest>::apply;
            #[cfg(target_arch = "wasm32")]
    $crate::step::bindings::__export_transform!(Exported with_types_in $crate::step::bindings);
        };
    };
}

thread_local! {
    static CONFIGURED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Exported<S>(PhantomData<S>);

impl<S: Step> Guest for Exported<S> {
    fn configure(config: String) -> Result<(), Vec<Problem>> {
        // Without WASI, a panic would be a trap with no message.
        std::panic::set_hook(Box::new(|panic| log::log(log::Level::Error, &panic.to_string())));
        let mut settings = Settings::new(&config);
        CONFIGURED.set(Some(Box::new(S::new(&mut settings))));
        settings.finish()
    }

    fn apply(input: Input) -> Result<Outcome, String> {
        CONFIGURED.with_borrow(|step| match step.as_ref().and_then(|step| step.downcast_ref::<S>()) {
            Some(step) => step.apply(&input),
            None => Err("`apply` was called before `configure`".into()),
        })
    }
}
