//! Runs the kernels' own source on the CPU. It shows that their logic is right, and nothing about a GPU or a driver.

mod scheduler;

use crate::source::{Dialect, Source};
use crate::{Buffer, Device, Error, Result};
use libloading::Library;
use scheduler::{Arguments, Entry, Scheduler};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// Follows each buffer, to show a write past its end. As floats, these are NaNs, which shows a read too.
static GUARD: [u8; 4096] = [0xff; 4096];

/// A library's shared memory is static, whichever emulator has loaded it.
static LAUNCHING: Mutex<()> = Mutex::new(());

struct Emulator {
    library: Library,
    scheduler: RefCell<Scheduler>,
}

/// In words, to be aligned for any type of a kernel.
struct Memory(Vec<Cell<u64>>);

impl Memory {
    fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: only a launch writes the cells, and no caller keeps this across one.
        unsafe { std::slice::from_raw_parts(self.start(), 8 * self.0.len()) }
    }
}

/// `folder` belongs to this source. What is compiled into it serves either width, and later calls.
pub fn open(source: &Source, lanes: u32, folder: &Path) -> Result<Box<dyn Device>> {
    let path = folder.join(libloading::library_filename("kernels"));
    if !path.exists() {
        compile(source, folder, &path)?;
    }
    // SAFETY: it is the library that was just compiled, which has no initialisers.
    let library = unsafe { Library::new(path.as_os_str()) }.map_err(Error::failed)?;
    Ok(Box::new(Emulator { library, scheduler: RefCell::new(Scheduler::new(lanes)?) }))
}

fn compile(source: &Source, folder: &Path, library: &Path) -> Result<()> {
    let file = folder.join("kernels.cpp");
    std::fs::write(&file, source.text(Dialect::Emulator)).map_err(Error::failed)?;
    let compiler = std::env::var("CXX").unwrap_or_else(|_| "c++".into());
    let flags = ["-std=c++17", "-O1", "-fno-exceptions", "-fPIC", "-shared", "-o"];
    let output = Command::new(&compiler).args(flags).args([library, &file]).output();
    let output = output.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::Absent(format!("there is no C++ compiler {compiler}; set CXX to GCC or Clang")),
        _ => Error::Failed(format!("cannot run {compiler}: {cause}")),
    })?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Failed(format!("{compiler} cannot compile the kernels: {}", log.trim_end())));
    }
    Ok(())
}

impl Device for Emulator {
    fn name(&self) -> String {
        "emulation on the CPU".into()
    }

    fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let memory = Memory(vec![Cell::new(u64::MAX); (bytes.len() + GUARD.len()).div_ceil(8)]);
        // SAFETY: the memory is new, and longer than the copy.
        unsafe { memory.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(Buffer::new(memory, bytes.len()))
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        Ok(buffer.memory::<Memory>()?.bytes()[..buffer.bytes].to_vec())
    }

    fn launch(&self, kernel: &str, groups: u32, params: &[u32], buffers: &[&Buffer]) -> Result<()> {
        // SAFETY: emulator.h gives every such symbol this type.
        let entry = unsafe { self.library.get::<Entry>(format!("run_{kernel}")) };
        let entry = *entry.map_err(|_| Error::Failed(format!("there is no kernel {kernel}")))?;
        let starts = buffers.iter().map(|buffer| Ok(buffer.memory::<Memory>()?.start().cast()));
        let starts = starts.collect::<Result<Vec<*mut c_void>>>()?;
        let arguments = Arguments {
            params: params.as_ptr(),
            buffers: starts.as_ptr(),
            param_bytes: size_of_val(params) as u32,
            buffer_count: starts.len() as u32,
        };
        let _alone = LAUNCHING.lock().unwrap_or_else(PoisonError::into_inner);
        self.scheduler.borrow_mut().run(entry, arguments, groups)?;
        for (number, buffer) in (1..).zip(buffers) {
            if !buffer.memory::<Memory>()?.bytes()[buffer.bytes..].starts_with(&GUARD) {
                return Err(Error::Failed(format!("it wrote past the end of its buffer {number}")));
            }
        }
        Ok(())
    }
}
