//! CUDA's driver API and NVRTC, both loaded at run time.

use crate::source::{Dialect, GROUP, Source};
use crate::{Buffer, Device, Error, Result};
use cudarc::driver::sys::{CUdevice_attribute, CUdeviceptr, CUfunction};
use cudarc::driver::{DriverError, result as driver};
use cudarc::nvrtc::{result as nvrtc, sys as nvrtc_sys};
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};

impl From<DriverError> for Error {
    fn from(cause: DriverError) -> Self {
        Self::Failed(format!("CUDA: {:?}", cause.0))
    }
}

/// Machine code for an architecture such as `sm_90`. Unlike PTX, it loads on a driver that is older than NVRTC.
pub fn compile(source: &Source, architecture: &str) -> Result<Vec<u8>> {
    // SAFETY: this only tries to load the library.
    if !unsafe { nvrtc_sys::is_culib_present() } {
        return Err(Error::Absent("NVRTC (libnvrtc) is not on the library path".into()));
    }
    let failed = |cause: nvrtc::NvrtcError| Error::Failed(format!("NVRTC: {:?}", cause.0));
    let text = CString::new(source.text(Dialect::Cuda)).map_err(Error::failed)?;
    let program = nvrtc::create_program(&text, None).map_err(failed)?;
    let options = [format!("--gpu-architecture={architecture}"), "--std=c++17".into()];
    // SAFETY: the program is live until the last call, and each buffer has the size that NVRTC gave.
    unsafe {
        let image = (|| {
            if nvrtc::compile_program(program, &options).is_err() {
                let log = nvrtc::get_program_log(program).map_err(failed)?;
                let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
                return Err(Error::Failed(format!("NVRTC cannot compile for {architecture}: {}", log.trim_end())));
            }
            let mut size = 0;
            nvrtc_sys::nvrtcGetCUBINSize(program, &mut size).result().map_err(failed)?;
            let mut image = vec![0u8; size];
            nvrtc_sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result().map_err(failed)?;
            Ok(image)
        })();
        nvrtc::destroy_program(program).map_err(failed)?;
        image
    }
}

/// The device's context becomes the calling thread's, for as long as the process lives.
pub fn open(source: &Source, ordinal: u32) -> Result<Box<dyn Device>> {
    // SAFETY: this only tries to load the library.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err(Error::Absent("NVIDIA's driver (libcuda) is not on the library path".into()));
    }
    let found = driver::init().and_then(|()| driver::device::get(ordinal as i32));
    let device = found.map_err(|cause| Error::Absent(format!("there is no CUDA device {ordinal}: {:?}", cause.0)))?;
    // SAFETY: each handle comes from the call before it, and the image is NVRTC's own.
    let kernels = unsafe {
        driver::ctx::set_current(driver::primary_ctx::retain(device)?)?;
        let major =
            driver::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor =
            driver::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let image = compile(source, &format!("sm_{major}{minor}"))?;
        let module = driver::module::load_data(image.as_ptr().cast())?;
        let load = |name: &str| {
            Ok((name.to_owned(), driver::module::get_function(module, CString::new(name).map_err(Error::failed)?)?))
        };
        source.kernels().map(load).collect::<Result<_>>()?
    };
    Ok(Box::new(Cuda { name: driver::device::get_name(device)?, kernels }))
}

struct Cuda {
    name: String,
    kernels: HashMap<String, CUfunction>,
}

struct Memory(CUdeviceptr);

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated once, and every launch has ended. After a fault there is nothing left to free.
        _ = unsafe { driver::free_sync(self.0) };
    }
}

impl Device for Cuda {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        // SAFETY: the allocation is as long as the copy.
        unsafe {
            let memory = Memory(driver::malloc_sync(bytes.len())?);
            driver::memcpy_htod_sync(memory.0, bytes)?;
            Ok(Buffer::new(memory, bytes.len()))
        }
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; buffer.bytes];
        // SAFETY: the allocation is as long as the copy.
        unsafe { driver::memcpy_dtoh_sync(&mut bytes, buffer.memory::<Memory>()?.0)? };
        Ok(bytes)
    }

    fn launch(&self, kernel: &str, groups: u32, params: &[u32], buffers: &[&Buffer]) -> Result<()> {
        let function =
            *self.kernels.get(kernel).ok_or_else(|| Error::Failed(format!("there is no kernel {kernel}")))?;
        let mut arguments: Vec<*mut c_void> = vec![params.as_ptr().cast_mut().cast()];
        for buffer in buffers {
            arguments.push((&raw const buffer.memory::<Memory>()?.0).cast_mut().cast());
        }
        // SAFETY: each argument is only read, and outlives the launch. The emulator checks their number and size.
        unsafe {
            driver::launch_kernel(function, (groups, 1, 1), (GROUP, 1, 1), 0, std::ptr::null_mut(), &mut arguments)?
        };
        Ok(driver::ctx::synchronize()?)
    }
}
