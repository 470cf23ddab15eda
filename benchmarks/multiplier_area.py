"""Count a PE of nine unrelated taps with DSP products and in each arithmetic, for an ECP5.

The PE is that of shared_sum_area.py. The last columns are the PEs that the usable logic and the DSP
blocks of a device hold, without the ports and whatever the block RAM allows.

Usage: python benchmarks/multiplier_area.py
"""

from shared_sum_area import DESIGNS, LANE_COUNT, measure_stage

from dtcnn_boards.devices import find_device
from dtcnn_boards.synthesis.capacity import compute_usable_capacity
from dtcnn_cli.console import format_table

DEVICES = ("ecp5-25f", "ecp5-85f")
VARIANTS: dict[str, dict[str, object]] = {
    "default": {},
    **{f"dsp_products = {count}": {"hardware": {"dsp_products": count}} for count in (1, 2, 9)},
    **{f"coef_digits = {count}": {"fixed": {"coef_digits": count}} for count in (1, 2)},
    'datapath = "per-product"': {"fixed": {"datapath": "per-product"}},
}


def main() -> None:
    rows: list[list[object]] = [["variant", "LUTs", "FFs", "DSPs", *DEVICES]]
    for name, keys in VARIANTS.items():
        stage = measure_stage(DESIGNS["dense"].replace(**keys))._replace(brams=0)
        capacities = (compute_usable_capacity(find_device(device)) for device in DEVICES)
        pe_counts = (int(LANE_COUNT / stage.find_bottleneck(item).fraction) for item in capacities)
        pe = (round(count / LANE_COUNT) for count in (stage.luts, stage.ffs, stage.dsps))
        rows.append([name, *pe, *pe_counts])
    print(format_table(rows))


if __name__ == "__main__":
    main()
