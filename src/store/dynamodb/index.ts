export { type DynamoStoreOptions, dynamoStore } from './store.js';
export { tableDefinition } from './table.js';
