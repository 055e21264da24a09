//! What each vendor's GPUs start from, until they have been timed. The reasons are from compilers' counts and from
//! the hardware's documented units.

use super::Tuning;
use crate::gpu::Capabilities;
use wgpu::{AdapterInfo, Backend, DeviceType};

#[derive(Clone, Copy, PartialEq)]
enum Vendor {
    Nvidia,
    Amd,
    Intel,
    Apple,
    Qualcomm,
    Arm,
}

/// Each one's PCI id, and the word that browsers and Metal have for it.
const VENDORS: [(Vendor, u32, &str); 6] = [
    (Vendor::Nvidia, 0x10de, "nvidia"),
    (Vendor::Amd, 0x1002, "amd"),
    (Vendor::Intel, 0x8086, "intel"),
    (Vendor::Apple, 0x106b, "apple"),
    (Vendor::Qualcomm, 0x5143, "qualcomm"),
    (Vendor::Arm, 0x13b5, "arm"),
];

/// The matmul's small tile reads workgroup memory 1.7 times as often for each product. That pays only on a chip so
/// large that the large tile would leave most of it idle, which integrated and mobile ones are not.
const SMALL_CHIP: Tuning = Tuning { tile_rows: 64, ..Tuning::DEFAULT };

/// `adapter_name` is what a browser tells of its adapter, which starts with the vendor.
pub fn vendor_default(info: &AdapterInfo, adapter_name: &str, device: &Capabilities) -> Tuning {
    let first_words = [adapter_name, &info.name].map(|name| name.split(' ').next().unwrap_or_default().to_lowercase());
    let found =
        VENDORS.iter().find(|(_, id, word)| info.vendor == *id || first_words.iter().any(|first| first == word));
    let Some(&(vendor, ..)) = found.filter(|_| info.device_type != DeviceType::Cpu) else { return SMALL_CHIP };

    // Metal has no instruction for an 8-bit dot product, and nor has FXC, which is DX12's compiler where it has no
    // subgroups. Imitating one is slower than f32.
    let is_imitated = info.backend == Backend::Metal || (info.backend == Backend::Dx12 && device.subgroup_width == 1);
    let has_dot = device.has_packed_dot && !is_imitated;
    let tuning = match vendor {
        // Matrix units do many times the multiply-adds of the vector units. Without them, a dot product does four.
        Vendor::Nvidia | Vendor::Amd => {
            let by_size = if info.device_type == DeviceType::IntegratedGpu { SMALL_CHIP } else { Tuning::DEFAULT };
            Tuning { cooperative: 1, int8: u32::from(has_dot && device.matrices.is_none()), ..by_size }
        }
        // Drivers offer matrices on chips without the units too, whereas every chip since Xe has the dot product.
        Vendor::Intel => Tuning { int8: u32::from(has_dot), ..SMALL_CHIP },
        // It has no 8-bit dot product. Its operands widen from f16 for free, and unpacking four bytes is one instruction.
        Vendor::Apple => Tuning { cooperative: 1, f16: 1, unorm: 1, ..SMALL_CHIP },
        // Workgroup memory is slow, and on Mali is only the cache, so tiles of half the size pay. Older chips have no
        // dot product.
        Vendor::Qualcomm | Vendor::Arm => Tuning { f16: 1, ..SMALL_CHIP },
    };
    // With 8-bit products, a matmul of 32 rows is worth more than the workgroups that the kernel for a few rows has.
    Tuning { few_rows: if tuning.int8 == 1 { 16 } else { tuning.few_rows }, ..tuning }
}
