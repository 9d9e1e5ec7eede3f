export { EdgeRateLimit, type EdgeRateLimitProps } from './edge-rate-limit.js';
export { LimiterMonitoring, type LimiterMonitoringProps } from './limiter-monitoring.js';
export { LimiterTable, type LimiterTableProps } from './limiter-table.js';
export { RateLimitAuthorizer, type RateLimitAuthorizerProps } from './rate-limit-authorizer.js';
