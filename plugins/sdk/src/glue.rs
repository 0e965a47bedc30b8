//! Joins a [`Plugin`] to the exports of the WIT.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::exports::keylane::sink1_0_0::plugin::{Guest, Problem};
use crate::{Contract, Failure, Plugin, Record, Settings, Written, log};

/// Makes a type that implements [`Plugin`] the plugin of this `.wasm`.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            type Exported = $crate::glue::Exported<$plugin>;
            // On other targets the crate still compiles, so that tests and lints need no wasm toolchain.
            #[cfg(not(target_arch = "wasm32"))]
            let _ = <Exported as $crate::bindings::exports::keylane::sink1_0_0::plugin::Guest>::write;
            #[cfg(target_arch = "wasm32")]
    $crate::bindings::__export_sink!(Exported with_types_in $crate::bindings);
        };
    };
}

thread_local! {
    static OPENED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Exported<P>(PhantomData<P>);

impl<P: Plugin> Guest for Exported<P> {
    fn describe(config: String) -> Result<Contract, Vec<Problem>> {
        configure::<P>(&config).map(|plugin| plugin.contract())
    }

    fn open(config: String) -> Result<(), Failure> {
        let mut plugin =
            configure::<P>(&config).map_err(|_| Failure::Fatal("the configuration is invalid".into()))?;
        plugin.open()?;
        OPENED.set(Some(Box::new(plugin)));
        Ok(())
    }

    fn write(batch: Vec<Record>) -> Written {
        OPENED.with_borrow_mut(|opened| match opened.as_mut().and_then(|plugin| plugin.downcast_mut::<P>()) {
            Some(plugin) => plugin.write(&batch),
            None => Err(Failure::Fatal("`write` was called before `open`".into())),
        })
    }
}

fn configure<P: Plugin>(config: &str) -> Result<P, Vec<Problem>> {
    // Without WASI, a panic would be a trap with no message.
    std::panic::set_hook(Box::new(|panic| log::log(log::Level::Error, &panic.to_string())));
    let mut settings = Settings::new(config);
    let plugin = P::new(&mut settings);
    settings.finish().map(|()| plugin)
}
