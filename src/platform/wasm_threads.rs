//! Helper threads for the npm package. Each is a worker with an instance of this module on the same memory.
//!
//! Stable Rust has no standard library for wasm threads, so its locks and atomics are plain loads and stores here. A
//! task may therefore compute and allocate, and do nothing else: no `Arc`, no `LazyLock` that is still empty, and no
//! JavaScript. `www/bindgen/` turns the imports below into the real instructions.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

#[link(wasm_import_module = "atomics")]
unsafe extern "C" {
    fn atomic_load(address: *mut i32) -> i32;
    fn atomic_add(address: *mut i32, value: i32) -> i32;
    fn atomic_swap(address: *mut i32, value: i32) -> i32;
    fn atomic_wait(address: *mut i32, expected: i32) -> i32;
    fn atomic_notify(address: *mut i32) -> i32;
}

/// It has a cache line of its own, since other threads spin on its neighbours.
#[repr(align(64))]
struct Atomic(UnsafeCell<i32>);

// SAFETY: every access is atomic.
unsafe impl Sync for Atomic {}

// SAFETY, for each call: the address is that of a live and aligned `i32`.
impl Atomic {
    const fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    fn load(&self) -> i32 {
        unsafe { atomic_load(self.0.get()) }
    }

    /// Gives the value before.
    fn add(&self, value: i32) -> i32 {
        unsafe { atomic_add(self.0.get(), value) }
    }

    fn swap(&self, value: i32) -> i32 {
        unsafe { atomic_swap(self.0.get(), value) }
    }

    /// Only a helper may wait, since a page's thread must not.
    fn wait_while(&self, value: i32) {
        unsafe { atomic_wait(self.0.get(), value) };
    }

    fn wake_all(&self) {
        unsafe { atomic_notify(self.0.get()) };
    }
}

struct Shared<T>(Cell<T>);

// SAFETY: each one says how its writes are ordered before other threads' reads.
unsafe impl<T> Sync for Shared<T> {}

type Task = dyn Fn(usize) + Sync;

/// About a millisecond. The loops of a step follow each other far sooner than a sleeping thread would wake.
const SPINS: u32 = 1 << 19;

/// It is set before the first helper starts, and never again.
static HAS_HELPERS: Shared<bool> = Shared(Cell::new(false));
/// The task and its number of parts. It is set before `UNCLAIMED`, and stays until `UNFINISHED` is 0.
static JOB: Shared<Option<(*const Task, usize)>> = Shared(Cell::new(None));
static UNCLAIMED: Atomic = Atomic::new();
static UNFINISHED: Atomic = Atomic::new();
static SLEEPERS: Atomic = Atomic::new();
/// The helpers from this number on take no part.
static ACTIVE_HELPERS: Atomic = Atomic::new();
static HAS_FAILED: Atomic = Atomic::new();
/// It is set before `HAS_FAILED`. A helper cannot tell JavaScript itself.
static LAST_PANIC: Shared<&str> = Shared(Cell::new("it has trapped"));
static ALLOCATOR_LOCK: Atomic = Atomic::new();

/// Call it before any helper starts.
pub fn set_helpers(count: u32) {
    if count > 0 && !HAS_HELPERS.0.get() {
        HAS_HELPERS.0.set(true);
    }
    if HAS_HELPERS.0.get() {
        ACTIVE_HELPERS.swap(count as i32);
        ACTIVE_HELPERS.wake_all();
    }
}

pub fn note_panic(text: String) {
    LAST_PANIC.0.set(text.leak());
}

/// The whole life of the helper with this number.
#[unsafe(no_mangle)]
extern "C" fn weft_help(number: i32) {
    loop {
        let active = ACTIVE_HELPERS.load();
        if number >= active {
            ACTIVE_HELPERS.wait_while(active);
        } else if (0..SPINS).any(|_| UNCLAIMED.load() > 0) {
            run_parts();
        } else {
            SLEEPERS.add(1);
            let unclaimed = UNCLAIMED.load();
            if unclaimed <= 0 {
                UNCLAIMED.wait_while(unclaimed);
            }
            SLEEPERS.add(-1);
        }
    }
}

/// A helper's worker calls this after a trap, since its part will never be finished.
#[unsafe(no_mangle)]
extern "C" fn weft_helper_failed() {
    HAS_FAILED.swap(1);
}

fn run_parts() {
    // Looking first keeps idle threads from counting far below 0.
    while UNCLAIMED.load() > 0 {
        let left = UNCLAIMED.add(-1);
        if left > 0
            && let Some((task, parts)) = JOB.0.get()
        {
            // SAFETY: `run` does not return while this part is unfinished.
            unsafe { (*task)(parts - left as usize) };
            UNFINISHED.add(-1);
        }
    }
}

/// Calls `task` with each number below `parts`, on this thread and the helpers.
fn run(parts: usize, task: &(dyn Fn(usize) + Sync)) {
    // A loop within a task stays on its thread.
    if parts < 2 || !HAS_HELPERS.0.get() || JOB.0.get().is_some() {
        return (0..parts).for_each(task);
    }
    // SAFETY: this only lengthens the lifetime, and the task is forgotten again below.
    let task = unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static Task>(task) };
    JOB.0.set(Some((task, parts)));
    UNFINISHED.swap(parts as i32);
    UNCLAIMED.swap(parts as i32);
    if SLEEPERS.load() > 0 {
        UNCLAIMED.wake_all();
    }
    run_parts();
    while UNFINISHED.load() > 0 {
        assert!(HAS_FAILED.load() == 0, "a helper thread has stopped: {}", LAST_PANIC.0.get());
    }
    JOB.0.set(None);
}

/// Calls `work(index, chunk)` for every chunk, on all threads.
pub fn for_each_chunk<T: Send>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    let length = items.len();
    let address = items.as_mut_ptr().expose_provenance();
    run(length.div_ceil(size), &|index| {
        let start = index * size;
        let first = std::ptr::with_exposed_provenance_mut::<T>(address).wrapping_add(start);
        // SAFETY: each index comes once, and its chunk lies within `items`, which is borrowed until all have run.
        work(index, unsafe { std::slice::from_raw_parts_mut(first, size.min(length - start)) });
    });
}

struct LockedAllocator;

#[global_allocator]
static ALLOCATOR: LockedAllocator = LockedAllocator;

#[inline(always)]
fn locked<T>(work: impl FnOnce() -> T) -> T {
    let is_shared = HAS_HELPERS.0.get();
    while is_shared && ALLOCATOR_LOCK.swap(1) == 1 {
        while ALLOCATOR_LOCK.load() == 1 {}
    }
    let result = work();
    if is_shared {
        ALLOCATOR_LOCK.swap(0);
    }
    result
}

// SAFETY: each call is passed on, one at a time. The default `alloc_zeroed` writes its zeros outside the lock.
unsafe impl GlobalAlloc for LockedAllocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        locked(|| unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        locked(|| unsafe { System.dealloc(address, layout) });
    }

    #[inline(never)]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        locked(|| unsafe { System.realloc(address, layout, size) })
    }
}
