import { type CfnResource, Stack } from 'aws-cdk-lib';
import { at } from '../src/http/sources/lookup.js';

/** A resource's properties as they go into the template. Only those have the overrides. */
export function renderedProperties(resource: CfnResource): unknown {
  const rendered = Stack.of(resource).resolve(Reflect.get(resource, '_toCloudFormation').call(resource));
  return at(Object.values(rendered.Resources)[0], 'Properties');
}
