"""The sizes at which a route changes, and the limits on loops. Tests lower them, so small data reach them all."""

#: Stored cells to a block: many where it is a view, and few enough to stay in cache where it is copied.
VIEWED_CELLS, COPIED_CELLS = 1 << 22, 1 << 19
#: On a device, enough to keep it busy and few enough for a small one; and cells widened to float64 at a time.
DEVICE_CELLS, DEVICE_STRIP_CELLS = 1 << 26, 1 << 24
#: Terms that a device adds up in float32 before their sum joins the others in float64.
DEVICE_RUN = 4096
#: The lines over which the genotype kernel's tables pay off, and the calls that are unpacked at a time.
LEAST_PACKED_LINES, UNPACKED_CELLS = 1024, 1 << 19
#: Variants that one thread prunes at a time, at the least.
PRUNED_RUN = 4096
#: A frame of up to the first is converted once. A larger one is slow to slice, so its blocks are at least the second.
WHOLE_FRAME_CELLS, FRAME_BLOCK_CELLS = 1 << 22, 1 << 20
#: Sparse entries that are checked or sliced at a time.
SPARSE_STRIP = 1 << 22
#: Bytes of Dask's chunks that one task may join into whole rows or columns. Beyond that, Dask rechunks them first.
JOINED_BYTES = 2.6e8

#: How long a web server may send nothing.
STALLED_SECONDS = 300
#: The least and the most bytes of a file that are parsed at a time.
CHUNK_BYTES = 1 << 16, 1 << 24
#: What is read of a text file's start to guess its layout, and of its end to find footnotes.
SAMPLE_CHARACTERS, TAIL_BYTES = 1 << 18, 1 << 14
#: The longest line of a text file.
LINE_BYTES = 32_000_000
#: Of the budget, what parsed numbers may take before they move to a temporary file.
PARSED_SHARE = 1 / 8
#: Bytes of a file that are mapped whole, which makes its rows and columns both cheap; or else mapped at a time.
MAPPED_WHOLE_BYTES, MAPPED_BYTES = 1 << 25, 1 << 24
#: Bytes that are held in memory. More stay on disk, or go to a temporary file.
TRANSPOSED_BYTES, IMAGE_BYTES, HDF5_BYTES, PACKED_BYTES = 64e6, 256e6, 3e7, 64e6
#: The same for the chosen genes of sparse counts, once they are prepared.
HELD_BYTES = 1.5e8

#: A table of up to so many rows and cells is judged whole, and its fit uses the numbers that were read for that.
WHOLE_GLIMPSE_ROWS, WHOLE_GLIMPSE_CELLS = 5000, 1 << 20
#: The most rows and cells by which a larger table is judged; and the cells that are searched for totals.
GLIMPSED_ROWS, GLIMPSED_CELLS, SEARCHED_CELLS = 5000, 50_000, 50_000_000

#: The general route's set-up takes ten times as long as the scores of one row, so up to this many cells go round it.
FEW_CELLS = 20_000
#: Cells up to which float32 sums and early stopping would save too little to be worth their rounding.
SMALL_CELLS = 500_000
#: Gram sums may round to 16 bits from this length of a line, and this many times the work of the sample that decides.
ROUNDED_LENGTH, ROUNDED_WORK = 192, 700
#: The same length for float64 that is summed in float32.
FLOAT32_LENGTH = 48
#: Multiplications below which every residual is measured rather than probed.
CHEAP_AUDIT = 3e7
#: The order from which Lanczos finds a few eigenpairs of a matrix sooner than LAPACK, and float32 helps LAPACK.
LANCZOS_ORDER = 400
#: With gaps: the cells up to which each pair of variables has means and deviations of its own rows; and the shorter
#: side up to which each pair has a share of its own, even if the gaps are scattered.
CORRELATED_CELLS, PAIRED_ORDER = 100_000, 1500
MAX_FILL_ROUNDS, MAX_ROTATION_SWEEPS = 1000, 5000
#: Beyond this many rows, a plot shows a sample.
PLOTTED_ROWS = 2_000_000
#: `explain` reads this many cells at a time, and leaves out its check by an SVD beyond this many multiplications.
EXPLAIN_STRIP_CELLS, EXPLAIN_SVD_WORK = 1 << 19, 1e10

#: A fit measures so many rows for the outlier limits, if its table has at least half as many. Of a wide table it
#: measures up to the smaller number in any case.
SAMPLED_ROWS, FEW_SAMPLED_ROWS = 1000, 200
#: Batches that come only once are held in memory up to this size, and beyond it on disk.
SPOOLED_BYTES = 1 << 27
#: Variables up to which a model keeps their covariance matrix.
KEPT_ORDER = 150
#: The most rows and columns from which a robust fit starts.
START_ROWS, START_COLUMNS = 500, 1000
#: The most rows that a report holds, and the bytes of their data once packed.
REPORTED_ROWS, REPORTED_BYTES = 50_000, 9e6
#: The most variables whose matrix, estimated around missing values, is mended if it has negative eigenvalues.
MENDED_ORDER = 320
