// The module's exports: mostly the C API, which include/ortlite/ortlite_c.h documents. The build exports the functions
// that are named here with an underscore. A pointer that comes back has a sign, which `>>> 0` removes.
type Pointer = number;
type Status = number;

export interface Native {
  readonly HEAPU8: Uint8Array;
  readonly stackPointer: WebAssembly.Global;
  initialize(): void; // Once for a memory, on the thread that owns it.

  _OrtliteWebHelperMemory(): Pointer;
  _OrtliteWebHelperJoin(memory: Pointer): void;
  _OrtliteWebHelperServe(): void;
  _OrtliteWebHelperCrashed(): void;
  _OrtliteWebHelpersDismiss(): void;

  _malloc(bytes: number): Pointer;
  _free(memory: Pointer): void;

  _OrtliteLastError(): Pointer;

  _OrtliteTensorCreate(
    dtype: number,
    shape: Pointer,
    rank: number,
    data: Pointer,
    bytes: number,
    made: Pointer,
  ): Status;
  _OrtliteTensorBorrow(
    dtype: number,
    shape: Pointer,
    rank: number,
    data: Pointer,
    bytes: number,
    device: number,
    made: Pointer,
  ): Status;
  _OrtliteTensorView(tensor: Pointer, view: Pointer): Status;
  _OrtliteSequenceCreate(dtype: number, tensors: Pointer, count: number, made: Pointer): Status;
  _OrtliteSequenceLength(sequence: Pointer, length: Pointer): Status;
  _OrtliteSequenceAt(sequence: Pointer, index: number, made: Pointer): Status;
  _OrtliteMapCreate(keys: Pointer, values: Pointer, made: Pointer): Status;
  _OrtliteMapSequenceCreate(keys: Pointer, values: Pointer, made: Pointer): Status;
  _OrtliteMapKeys(map: Pointer, made: Pointer): Status;
  _OrtliteMapValues(map: Pointer, made: Pointer): Status;
  _OrtliteNoneCreate(made: Pointer): Status;
  _OrtliteValueType(value: Pointer, kind: Pointer, dtype: Pointer): Status;
  _OrtliteValueRelease(value: Pointer): void;

  _OrtliteWebExternalFiles(data: Pointer, bytes: number, made: Pointer): Status;
  _OrtliteModelOptionsCreate(made: Pointer): Status;
  _OrtliteModelOptionsSet(options: Pointer, option: number, value: bigint): Status;
  _OrtliteModelOptionsAddExternalBuffer(options: Pointer, location: Pointer, data: Pointer, bytes: number): Status;
  _OrtliteModelOptionsRelease(options: Pointer): void;
  _OrtliteModelFromBytes(data: Pointer, bytes: number, options: Pointer, made: Pointer): Status;
  _OrtliteModelDescribe(model: Pointer, info: Pointer): Status;
  _OrtliteModelKeyType(model: Pointer, name: Pointer, dtype: Pointer): Status;
  _OrtliteModelRelease(model: Pointer): void;

  _OrtliteRunOptionsCreate(made: Pointer): Status;
  _OrtliteRunOptionsSetTimeout(options: Pointer, seconds: number): Status;
  _OrtliteRunOptionsRelease(options: Pointer): void;
  _OrtliteSessionOptionsCreate(made: Pointer): Status;
  _OrtliteSessionOptionsSet(options: Pointer, option: number, value: bigint): Status;
  _OrtliteSessionOptionsRelease(options: Pointer): void;
  _OrtliteSessionCreate(model: Pointer, options: Pointer, made: Pointer): Status;
  _OrtliteSessionRun(
    session: Pointer,
    options: Pointer,
    inputNames: Pointer,
    inputs: Pointer,
    inputCount: number,
    outputNames: Pointer,
    outputs: Pointer,
    outputCount: number,
  ): Status;
  _OrtliteSessionRelease(session: Pointer): void;
}
