//! The dispatcher's end of the outbox.

use crate::driver;
use napi::bindgen_prelude::*;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use std::sync::{Arc, Mutex, PoisonError};

/// Weak, so that it keeps the process alive only when told to.
type Bell = ThreadsafeFunction<(), (), (), Status, false, true>;

/// One for each Node environment.
#[napi]
pub struct Host {
    pub(super) inner: Arc<driver::Host>,
    bell: Arc<Mutex<Option<Bell>>>,
}

#[napi]
impl Host {
    /// `on_ring` must not throw.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, on_ring: Function<(), ()>) -> Result<Self> {
        let bell = Arc::new(Mutex::new(Some(on_ring.build_threadsafe_function().weak::<true>().build()?)));
        let to_ring: Arc<Mutex<Option<Bell>>> = bell.clone();
        let inner = Arc::new(driver::Host::new(move || {
            if let Some(bell) = &*to_ring.lock().unwrap_or_else(PoisonError::into_inner) {
                bell.call((), ThreadsafeFunctionCallMode::NonBlocking);
            }
        }));
        env.add_env_cleanup_hook((inner.clone(), bell.clone()), |(host, bell)| {
            bell.lock().unwrap_or_else(PoisonError::into_inner).take();
            host.shut_down();
        })?;
        Ok(Self { inner, bell })
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> String {
        self.inner.outbox.take()
    }

    #[napi(catch_unwind)]
    pub fn rearm(&self) -> bool {
        self.inner.outbox.rearm()
    }

    #[napi(catch_unwind)]
    pub fn keep_alive(&self, env: Env, alive: bool) {
        if let Some(bell) = &*self.bell.lock().unwrap_or_else(PoisonError::into_inner) {
            let set =
                if alive { napi::sys::napi_ref_threadsafe_function } else { napi::sys::napi_unref_threadsafe_function };
            // SAFETY: this is the environment's own thread, and the function lives until the clean-up hook takes it.
            unsafe { set(env.raw(), bell.raw()) };
        }
    }

    #[napi(catch_unwind)]
    pub fn answer_store(&self, id: u32, json: String) {
        self.inner.bridge.answer(id, json);
    }
}
