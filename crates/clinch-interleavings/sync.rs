//! The library's `sync` module on shuttle, which may switch threads at each use of one of these.

pub(crate) use shuttle::{sync::atomic, thread};
use std::{
    cell::Cell,
    ops::{Add, Deref, DerefMut},
    time::Duration,
};

#[derive(Default)]
pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T> {
    held: shuttle::sync::MutexGuard<'a, T>,
    mutex: &'a Mutex<T>,
    then: Switch,
}

/// A real lock, because it outlives each of shuttle's runs. Nothing switches threads while it is held.
pub(crate) struct ProcessMutex<T>(std::sync::Mutex<T>);

impl<T> ProcessMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> std::sync::MutexGuard<'_, T> {
        self.0.lock().expect("no panic under a lock")
    }
}

/// Lets another thread in just after an unlock, which shuttle does not of itself.
struct Switch;

impl Drop for Switch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            thread::sleep(Duration::ZERO);
        }
    }
}

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { held: self.0.lock().expect("no panic under a lock"), mutex: self, then: Switch }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().expect("no panic under a lock")
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}

#[derive(Default)]
pub(crate) struct Condvar(shuttle::sync::Condvar);

impl Condvar {
    pub(crate) const fn new() -> Self {
        Self(shuttle::sync::Condvar::new())
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        MutexGuard {
            held: self.0.wait(guard.held).expect("no panic under a lock"),
            mutex: guard.mutex,
            then: guard.then,
        }
    }

    /// Always oversleeps, so that idle threads soon block for good and a lost wake-up shows as a deadlock.
    pub(crate) fn wait_for<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
        drop(guard.held);
        pass(8 * limit);
        thread::yield_now();
        guard.mutex.lock()
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

pub(crate) struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    setting: Mutex<()>,
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), setting: Mutex::default() }
    }
}

impl<T> OnceLock<T> {
    pub(crate) fn new() -> Self {
        Self { value: std::sync::OnceLock::new(), setting: Mutex::default() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        // To shuttle, a sleep is only a place to switch.
        thread::sleep(Duration::ZERO);
        self.value.get()
    }

    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let _alone = self.setting.lock();
        self.value.get_or_init(make)
    }
}

/// Gives shuttle's thread-locals the shorthands that the standard ones have for a `Cell`.
pub(crate) struct Local<T: 'static>(pub(crate) &'static thread::LocalKey<Cell<T>>);

impl<T> Local<T> {
    pub(crate) fn get(&self) -> T
    where
        T: Copy,
    {
        self.0.with(Cell::get)
    }

    pub(crate) fn set(&self, value: T) {
        self.replace(value);
    }

    pub(crate) fn replace(&self, value: T) -> T {
        self.0.with(|cell| cell.replace(value))
    }
}

macro_rules! local_cell {
    (static $name:ident: Cell<$type:ty> = const $initial:block;) => {
        static $name: $crate::sync::Local<$type> = {
    shuttle::thread_local!(static KEY: Cell<$type> = $initial);
            $crate::sync::Local(&KEY)
        };
    };
}
pub(crate) use local_cell as thread_local;

local_cell! {
    static CLOCK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

fn pass(time: Duration) -> Duration {
    CLOCK.replace(CLOCK.get() + time)
}

/// Each thread has a clock of its own, which moves only when the thread looks at it or sleeps. So a schedule can be
/// replayed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Instant(Duration);

impl Instant {
    pub(crate) fn now() -> Self {
        Self(pass(Duration::from_micros(10)))
    }

    pub(crate) fn elapsed(&self) -> Duration {
        Self::now().0 - self.0
    }

    pub(crate) fn checked_add(&self, time: Duration) -> Option<Self> {
        self.0.checked_add(time).map(Self)
    }

    pub(crate) fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}
