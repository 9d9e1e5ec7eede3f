// Puts charges and refunds in the outbox. They are added up where their order allows, so they take few writes.
import type { CounterName } from '../../identity/keys.js';
import type { Item } from '../../store/contract.js';
import { newReceipt, type Planned } from '../../store/receipts.js';
import type { Spend } from '../../store/units.js';
import type { Instance } from '../calls/instance.js';
import { PendingCharge } from './pending-charge.js';
import { PendingRefund } from './pending-refund.js';
import type { RefundPart } from './refund-parts.js';
import type { Quota } from './slices.js';

/** The counter's charges that still count and are not known to be stored, oldest first. */
export function chargesOf({ outbox, now }: Instance, { id }: CounterName): PendingCharge[] {
  const charges = outbox.writesFor(id).filter((write) => write instanceof PendingCharge);
  return charges.filter(({ obsoleteAtMs }) => obsoleteAtMs > now());
}

/** The units that this instance has admitted, and that the store's item does not show yet. */
export function unitsMissingFrom(item: Item, instance: Instance, counter: CounterName): number {
  return chargesOf(instance, counter).reduce((units, charge) => units + charge.unitsMissingFrom(item), 0);
}

/** The units join the slice's open charge, unless a negative adjustment has come since that began. */
export function oweCharge(
  instance: Instance,
  counter: CounterName,
  quota: Quota,
  planned: Planned<Spend>,
): PendingCharge {
  const { outbox, unanswered, mirror } = instance;
  const charge = { ...planned, dropReceipts: unanswered.droppableIn(mirror.get(counter.id).item) };
  const writes = outbox.writesFor(counter.id);
  const adjustmentAt = writes.findLastIndex((write) => write instanceof PendingRefund && write.takesNewest);
  const charges = writes.slice(adjustmentAt + 1).filter((write) => write instanceof PendingCharge);
  const open = charges.find(({ isOpen, slice }) => isOpen && slice === charge.slice);
  open?.add(charge);
  return (
    open ?? outbox.add(new PendingCharge(counter, quota, { ...charge, receipt: newReceipt() }, writes[adjustmentAt]))
  );
}

/** The part joins the newest refund, unless that is to be sent before one of the charges that `mustFollow` names. */
export function oweRefund(
  instance: Instance,
  counter: CounterName,
  part: RefundPart,
  mustFollow: readonly PendingCharge[],
): PendingRefund {
  const writes = instance.outbox.writesFor(counter.id);
  const newest = writes.findLast((write) => write instanceof PendingRefund);
  const later = newest ? writes.slice(writes.indexOf(newest) + 1) : [];
  const canJoin = newest?.isOpen && !mustFollow.some((charge) => !charge.isEmpty && later.includes(charge));
  const refund = newest && canJoin ? newest : instance.outbox.add(new PendingRefund(counter, instance));
  refund.add(part);
  return refund;
}
