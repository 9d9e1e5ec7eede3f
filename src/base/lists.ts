export function without<T>(list: readonly T[], unwanted: readonly T[]): T[] {
  const skipped = new Set(unwanted);
  return list.filter((one) => !skipped.has(one));
}
